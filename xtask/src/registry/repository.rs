//! The manifests and blobs of one repository.

use std::fs::File;
use std::io::{self, Read, Write};
use std::iter;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::stream;
use reqwest::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use reqwest::{Body, Method, RequestBuilder};
use serde_json::Value;

use super::failure::{Failure, Kind, read_whole, send};
use super::session::{Access, Moved, Session};
use crate::oci::spec::{self, Descriptor, Index};
use crate::oci::{Digest, Hashing, Layout};
use crate::support::files;
use crate::support::hint::{Explain, hinted};
use crate::support::reference::Reference;

const MANIFEST_TYPES: [&str; 4] =
    [spec::INDEX, spec::MANIFEST, spec::DOCKER_INDEX, spec::DOCKER_MANIFEST];
const UPLOAD_CHUNK: u64 = 256 << 10;

pub struct Repository {
    name: String,
    session: Session,
}

/// A manifest or an index, as the exact bytes that its digest is of.
pub struct Document {
    pub descriptor: Descriptor,
    pub bytes: Vec<u8>,
}

impl Repository {
    /// Finds the credentials. Nothing is sent yet.
    pub fn open(name: &Reference, access: Access) -> Result<Self> {
        let (registry, path) = name.location();
        let session = Session::new(registry, path, access)?;
        Ok(Self { name: name.repository().to_owned(), session })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the registry takes the login and still answers 401. Docker Hub and Quay do so for a
    /// repository that does not exist yet, exactly as for one that this login may not read.
    pub fn is_concealed(&self) -> Result<bool> {
        self.session.run(&format!("read {}", self.name), async |_| {
            match send(self.manifest_request("latest")).await {
                Ok(_) | Err(Failure { kind: Kind::Missing, .. }) => Ok(false),
                Err(Failure { kind: Kind::Unauthorized, .. })
                    if self.session.is_accepted().await =>
                {
                    Ok(true)
                }
                Err(failure) => Err(failure),
            }
        })
    }

    /// `None` only where the registry says that there is no such thing.
    pub fn document(&self, tag_or_digest: &str) -> Result<Option<Document>> {
        let action = format!("read {}", self.full_name(tag_or_digest));
        let bytes = self.session.run(&action, async |_| {
            let bytes = match send(self.manifest_request(tag_or_digest)).await {
                Err(Failure { kind: Kind::Missing, .. }) => return Ok(None),
                answer => read_whole(answer?).await?,
            };
            if is_digest(tag_or_digest) && Digest::of(&bytes).to_string() != tag_or_digest {
                return Err(Failure::new(Kind::Transient, "its bytes do not match its digest"));
            }
            Ok(Some(bytes))
        })?;
        bytes.map(Document::parse).transpose().with_context(|| format!("cannot {action}"))
    }

    pub fn existing_document(&self, tag_or_digest: &str) -> Result<Document> {
        self.document(tag_or_digest)?.explain(|| {
            let name = self.full_name(tag_or_digest);
            hinted(format!("the registry has no {name}"), "check the name and the tag")
        })
    }

    pub fn put_document(&self, tag_or_digest: &str, document: &Document) -> Result<()> {
        self.session.run(&format!("push {}", self.full_name(tag_or_digest)), async |_| {
            let request = self.session.request(Method::PUT, &format!("manifests/{tag_or_digest}"));
            let request = request.header(CONTENT_TYPE, &document.descriptor.media_type);
            send(request.body(document.bytes.clone())).await.map(drop)
        })
    }

    pub fn has_blob(&self, digest: &Digest) -> Result<bool> {
        self.session.run(&format!("look for blob {digest} in {}", self.name), async |_| match send(
            self.session.request(Method::HEAD, &format!("blobs/{digest}")),
        )
        .await
        {
            Err(Failure { kind: Kind::Missing, .. }) => Ok(false),
            answer => answer.map(|_| true),
        })
    }

    /// In one streamed PUT, because registries disagree on chunked uploads.
    pub fn upload(&self, blob: &Descriptor, path: &Path) -> Result<()> {
        let (session, digest) = (&self.session, blob.digest.to_string());
        session.run(&format!("push blob {digest} to {}", self.name), async |moved| {
            let start = session.request(Method::POST, "blobs/uploads/").header(CONTENT_LENGTH, 0);
            let started = send(start).await?;
            let location = started.headers().get(LOCATION).and_then(|value| value.to_str().ok());
            let Some(mut url) = location.and_then(|text| started.url().join(text).ok()) else {
                return Err(Failure::new(Kind::Permanent, "it named no place to upload to"));
            };
            url.query_pairs_mut().append_pair("digest", &digest);
            let file = File::open(path).map_err(Failure::local)?;
            let request = (session.request_to(Method::PUT, url))
                .header(CONTENT_TYPE, "application/octet-stream")
                .header(CONTENT_LENGTH, blob.size)
                .body(Body::wrap_stream(stream::iter(chunks(file, moved))));
            send(request).await.map(drop)
        })
    }

    /// Puts the blob into `layout`, unless it is there intact.
    pub fn download(&self, blob: &Descriptor, layout: &Layout) -> Result<()> {
        if layout.has_intact(&blob.digest) {
            return Ok(());
        }
        let file = self.session.run(&self.reading(blob), async |moved| {
            let file = files::temporary_in(&layout.blob_folder()).map_err(Failure::local)?;
            let damaged = || Failure::new(Kind::Transient, "its bytes do not match its digest");
            self.receive(blob, file, moved).await?.ok_or_else(damaged)
        })?;
        let path = layout.blob_path(&blob.digest);
        file.persist(&path).map(drop).with_context(|| files::cannot_write(&path))
    }

    /// Reads the whole blob, to see that the registry serves the right bytes.
    pub fn serves_intact(&self, blob: &Descriptor) -> Result<bool> {
        self.session.run(&self.reading(blob), async |moved| {
            match self.receive(blob, io::sink(), moved).await {
                Err(Failure { kind: Kind::Missing, .. }) => Ok(false),
                received => Ok(received?.is_some()),
            }
        })
    }

    fn reading(&self, blob: &Descriptor) -> String {
        format!("read blob {} from {}", blob.digest, self.name)
    }

    /// `None` if its bytes do not match its digest.
    async fn receive<W: Write>(
        &self,
        blob: &Descriptor,
        sink: W,
        moved: Moved,
    ) -> Result<Option<W>, Failure> {
        let mut sink = Hashing::new(sink);
        let request = self.session.request(Method::GET, &format!("blobs/{}", blob.digest));
        let (mut body, mut received) = (send(request).await?, 0);
        // Stopping at the size bounds an endless answer.
        while received < blob.size
            && let Some(chunk) = body.chunk().await?
        {
            sink.write_all(&chunk).map_err(Failure::local)?;
            received += chunk.len() as u64;
            moved.store(received, Relaxed);
        }
        let (actual, _, sink) = sink.finish();
        Ok((actual == blob.digest).then_some(sink))
    }

    fn manifest_request(&self, tag_or_digest: &str) -> RequestBuilder {
        let request = self.session.request(Method::GET, &format!("manifests/{tag_or_digest}"));
        request.header(ACCEPT, MANIFEST_TYPES.join(", "))
    }

    fn full_name(&self, tag_or_digest: &str) -> String {
        format!("{}{}{tag_or_digest}", self.name, if is_digest(tag_or_digest) { '@' } else { ':' })
    }
}

impl Document {
    pub fn index(&self) -> Result<Index> {
        serde_json::from_slice(&self.bytes)
            .with_context(|| format!("the index {} is malformed", self.descriptor.digest))
    }

    fn parse(bytes: Vec<u8>) -> Result<Self> {
        let json: Value = serde_json::from_slice(&bytes).context("the answer is not JSON")?;
        ensure!(json["schemaVersion"] == 2, "the answer is not an OCI or Docker v2 manifest");
        let implied = if json["manifests"].is_array() { spec::INDEX } else { spec::MANIFEST };
        let descriptor = Descriptor::of(json["mediaType"].as_str().unwrap_or(implied), &bytes);
        Ok(Self { descriptor, bytes })
    }
}

fn is_digest(tag_or_digest: &str) -> bool {
    tag_or_digest.contains(':')
}

fn chunks(mut file: File, moved: Moved) -> impl Iterator<Item = io::Result<Bytes>> {
    iter::from_fn(move || {
        let mut chunk = Vec::with_capacity(UPLOAD_CHUNK as usize);
        let count = Read::by_ref(&mut file).take(UPLOAD_CHUNK).read_to_end(&mut chunk);
        moved.fetch_add(chunk.len() as u64, Relaxed);
        count.map(|count| (count > 0).then(|| chunk.into())).transpose()
    })
}
