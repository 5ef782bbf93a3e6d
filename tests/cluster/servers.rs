//! etcd, kube-apiserver and kube-scheduler, on loopback. There is no kubelet, so no pod starts.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde_json::json;
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(300);

pub struct Cluster {
    servers: Vec<Child>,
    folder: TempDir,
}

impl Cluster {
    pub fn start() -> Self {
        let mut cluster = Self { servers: Vec::new(), folder: TempDir::new().unwrap() };
        let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [etcd, peer, api] = listeners.map(|listener| listener.local_addr().unwrap().port());
        let token = fastrand::u128(..).to_string();
        cluster.write("tokens", &format!("{token},admin,admin,system:masters"));
        let server = json!({ "server": format!("https://127.0.0.1:{api}"), "insecure-skip-tls-verify": true });
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{ "name": "test", "cluster": server }],
            "users": [{ "name": "test", "user": { "token": token } }],
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test" } }],
        });
        cluster.write("kubeconfig", &config.to_string());
        assert!(
            cluster
                .command("openssl", "genrsa -out key.pem 2048")
                .output()
                .unwrap()
                .status
                .success()
        );

        let etcd = format!("http://127.0.0.1:{etcd}");
        cluster.serve(
            "etcd",
            &format!(
                "--unsafe-no-fsync --listen-client-urls={etcd} --advertise-client-urls={etcd} \
                 --listen-peer-urls=http://127.0.0.1:{peer}"
            ),
        );
        cluster.serve(
            "kube-apiserver",
            &format!(
                "--etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
                 --secure-port={api} --endpoint-reconciler-type=none --cert-dir=certificates \
                 --token-auth-file=tokens --service-account-issuer=test \
                 --service-account-key-file=key.pem --service-account-signing-key-file=key.pem \
                 --disable-admission-plugins=ServiceAccount,TaintNodesByCondition"
            ),
        );
        wait_for("the API server", || cluster.kubectl("get namespace default").ok());
        cluster.serve(
            "kube-scheduler",
            "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false",
        );
        cluster
    }

    pub fn create(&self, manifests: &str) {
        self.write("manifests.yaml", manifests);
        self.kubectl("create -f manifests.yaml").unwrap();
    }

    /// Its stdout, or else its stderr.
    pub fn kubectl(&self, arguments: &str) -> Result<String, String> {
        let arguments = format!("--kubeconfig=kubeconfig {arguments}");
        let output = self.command("kubectl", &arguments).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.folder.path().join(name), text).unwrap();
    }

    /// With none of this machine's settings, so that no other cluster can be reached.
    fn command(&self, program: &str, arguments: &str) -> Command {
        let prefix = env::var_os("ARCHFIT_TEST_KUBERNETES").expect("see docs/large-check.md");
        let mut command = Command::new(PathBuf::from(prefix).join("bin").join(program));
        command.env_clear().env("HOME", self.folder.path()).current_dir(&self.folder);
        command.args(arguments.split_whitespace()).stdin(Stdio::null());
        command
    }

    fn serve(&mut self, program: &str, arguments: &str) {
        let server = self.command(program, arguments).stderr(Stdio::null()).spawn().unwrap();
        self.servers.push(server);
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for server in &mut self.servers {
            let _ = server.kill().and_then(|()| server.wait());
        }
    }
}

pub fn wait_for<T>(what: &str, attempt: impl Fn() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(result) = attempt() {
            return result;
        }
        assert!(started.elapsed() < PATIENCE, "{what} did not finish in time");
        thread::sleep(Duration::from_secs(1));
    }
}
