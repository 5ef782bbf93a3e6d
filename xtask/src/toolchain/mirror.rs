//! Where conda's channels are. rattler writes the URLs that it is given into the cache, which CI
//! uploads, so it gets them without secrets, and each request gets those back as it leaves.

use std::env;

use anyhow::{Context, Result};
use futures_util::future::BoxFuture;
use http::Extensions;
use rattler_conda_types::{Channel, ChannelConfig};
use reqwest::{Client, Request, Response};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Next};

use crate::support::url::Url;

/// The URL that the channels' names are appended to.
pub(super) const VARIABLE: &str = "ARCHFIT_CONDA_MIRROR";

pub(super) fn channel(name: &str) -> Result<Channel> {
    let mut config = ChannelConfig::default_with_root_dir("/".into());
    if let Some(mirror) = configured()? {
        config.channel_alias = Url::new(mirror.as_str()).to_string().parse()?;
    }
    Ok(Channel::from_str(name, &config)?)
}

pub(super) fn client() -> Result<ClientWithMiddleware> {
    let client = Client::builder().user_agent(format!("archfit/{}", archfit::VERSION)).build()?;
    let builder = ClientBuilder::new(client.clone());
    let Some(mirror) = configured()?.filter(reqwest::Url::has_host) else {
        return Ok(builder.build());
    };
    let public = Url::new(mirror.as_str()).to_string();
    // This moves the login from the URL to a header.
    let model = client.get(mirror).build().map_err(reqwest::Error::without_url)?;
    let restore = middleware(move |mut request, extensions, next| {
        let (url, real) = (request.url().as_str(), model.url().as_str());
        if let Some(rest) = url.strip_prefix(real).or(url.strip_prefix(&public))
            && let Ok(url) = format!("{real}{rest}").parse()
        {
            *request.url_mut() = url;
            request.headers_mut().extend(model.headers().clone());
        }
        next.run(request, extensions)
    });
    Ok(builder.with(restore).build())
}

fn configured() -> Result<Option<reqwest::Url>> {
    let mirror = env::var(VARIABLE).ok().filter(|mirror| !mirror.is_empty());
    let url = mirror.map(|mirror| format!("{}/", mirror.trim_end_matches('/')).parse());
    url.transpose().with_context(|| format!("{VARIABLE} is not a URL"))
}

type Answer<'a> = BoxFuture<'a, reqwest_middleware::Result<Response>>;

/// Gives a closure the lifetimes that it cannot spell itself.
fn middleware<F: for<'a> Fn(Request, &'a mut Extensions, Next<'a>) -> Answer<'a>>(closure: F) -> F {
    closure
}
