//! Publishing, against a real registry on loopback, with tools that we did not write as witnesses.

#[path = "../support/mod.rs"]
mod support;

mod fixture;
mod front;
mod workflow;

mod authentication;
mod copies;
mod dependabot;
mod example;
mod large_base;
mod next_release;
mod outages;
mod own_tags;
mod pipeline;
mod platforms;
mod refusals;
mod stale;
mod tls;
mod witnesses;
