//! Accepts connections until a signal says to stop, and then lets work finish or roll back.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{ConnectInfo, Request};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use rowlift_model::{Error, Result};
use rowlift_project::Project;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutStream;
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;
use tracing::level_filters::LevelFilter;

use crate::{App, limits, observe, routes};

/// How long work may go on after a signal.
const GRACE: Duration = Duration::from_secs(20);
/// How long cancelled work then has to roll back and tell its callers so.
const FAREWELL: Duration = Duration::from_secs(5);

pub struct Options {
    pub listen: String,
    pub tls: Option<Tls>,
    /// Whether plain HTTP is allowed beyond loopback.
    pub plain_http: bool,
    pub log_level: LevelFilter,
    /// Where runs are carried out, unless it is here.
    pub cluster: Option<Arc<dyn rowlift_runner::Cluster>>,
}

pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// Serves until SIGTERM or SIGINT. Once requests can be made, `ready` is told the URL and, if the store has no
/// users, the link that makes the first.
pub fn serve(
    project: Arc<Project>,
    options: &Options,
    ready: impl FnOnce(&str, Option<String>),
) -> Result<()> {
    let address = address(options)?;
    let tls = options.tls.as_ref().map(acceptor).transpose()?;
    let _log = observe::start_log(options.log_level);
    let app = App::new(project, if tls.is_some() { "https" } else { "http" }, options.cluster.clone())?;
    app.runner()?.declare_all()?;
    let setup = app.runner()?.users()?.is_empty().then(|| crate::console::offer_setup(&app)).transpose()?;
    if setup.is_some() {
        tracing::warn!("there are no users yet: open the link on standard output, or run `rowlift user add`");
    }
    let ready = |url: &str| ready(url, setup.map(|path| format!("{url}{path}")));
    app.runner()?.arm_triggers()?;
    // Reads and pushes need no Temporal, and each worker that starts does this too.
    if let Err(error) = app.runner()?.keep_schedules() {
        tracing::error!(error = error.message, "the cluster's schedules were not brought up to date");
    }
    let failed = |error| Error::system(format!("cannot listen on {address}: {error}"));
    let runtime = tokio::runtime::Runtime::new().map_err(failed)?;
    let exit_at = runtime.block_on(run(&app, address, tls, ready)).map_err(failed)?;
    // A script may not heed the cancellation for minutes. To leave it is as safe as a kill: the next run recovers.
    runtime.shutdown_timeout(exit_at.saturating_duration_since(Instant::now()));
    Ok(())
}

fn address(Options { listen, tls, plain_http, .. }: &Options) -> Result<SocketAddr> {
    let address = listen.to_socket_addrs().ok().and_then(|mut found| found.next()).ok_or_else(|| {
        Error::usage(format!("`{listen}` is not an address with a port")).help("such as 127.0.0.1:8080")
    })?;
    if !address.ip().is_loopback() && tls.is_none() && !plain_http {
        return Err(Error::usage(format!("on {address}, passwords would cross the network in the clear"))
            .help("give --tls-cert and --tls-key, or --plain-http if a proxy does the TLS"));
    }
    Ok(address)
}

fn acceptor(Tls { certificate, key }: &Tls) -> Result<TlsAcceptor> {
    let unreadable = |path: &Path, what: &str, error| {
        Error::usage(format!("cannot read a PEM {what} from {}: {error}", path.display()))
    };
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain.map_err(|error| unreadable(certificate, "certificate", error))?;
    let secret = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, "private key", error))?;
    let config =
        rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
            .map_err(|error| {
                Error::usage(format!("cannot use {} with {}: {error}", certificate.display(), key.display()))
            })?;
    Ok(Arc::new(config).into())
}

/// Gives the time until which blocking work may still be waited for.
async fn run(
    app: &App,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
    ready: impl FnOnce(&str),
) -> io::Result<Instant> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut told_to_stop = async || {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    };
    let listener = TcpListener::bind(address).await?;
    let connections = GracefulShutdown::new();
    let url = format!("{}://{}", app.scheme, listener.local_addr()?);
    tracing::info!(url, "listening");
    ready(&url);
    tokio::spawn(crate::scheduler::run(app.clone()));
    tokio::select! {
        () = accept(app, listener, tls, &connections) => {}
        () = told_to_stop() => {}
    }
    tracing::info!("stopping");
    app.stop();
    let mut exit_at = Instant::now() + GRACE + FAREWELL;
    let mut finished = pin!(async {
        tokio::join!(connections.shutdown(), app.runs.ended());
        app.writers_ended().await;
    });
    let has_finished = tokio::select! {
        _ = &mut finished => true,
        () = sleep(GRACE) => false,
        () = told_to_stop() => false,
    };
    app.cancel();
    if !has_finished {
        tracing::warn!("rolling back the work that has not finished");
        exit_at = Instant::now() + FAREWELL;
        _ = timeout(FAREWELL, finished).await;
    }
    Ok(exit_at)
}

async fn accept(app: &App, listener: TcpListener, tls: Option<TlsAcceptor>, connections: &GracefulShutdown) {
    let (router, places) = (routes::router(app), Arc::new(Semaphore::new(limits::CONNECTIONS)));
    loop {
        let place = places.clone().acquire_owned().await;
        let (stream, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                // Most likely out of file descriptors, which closing connections give back.
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        _ = stream.set_nodelay(true);
        let mut stream = Box::pin(TimeoutStream::new(stream));
        stream.as_mut().set_write_timeout_pinned(Some(limits::PATIENCE));
        let (app, tls, router, watcher) = (app.clone(), tls.clone(), router.clone(), connections.watcher());
        tokio::spawn(async move {
            let _place = place;
            app.metrics.connections.inc();
            match tls {
                None => converse(stream, peer, router, watcher).await,
                Some(tls) => tokio::select! {
                    shaken = timeout(limits::PATIENCE, tls.accept(stream)) => if let Ok(Ok(stream)) = shaken {
                        converse(stream, peer, router, watcher).await;
                    },
                    () = app.stopped() => {}
                },
            }
            app.metrics.connections.dec();
        });
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: SocketAddr,
    router: Router,
    watcher: Watcher,
) {
    let service = hyper::service::service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        router.clone().oneshot(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(limits::PATIENCE)
        .max_header_size(limits::HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    // A client that hangs up is no failure of the server's.
    _ = watcher.watch(connection).await;
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only the decision is tested, so nothing is bound.
    #[test]
    fn plain_http_stays_on_loopback_unless_asked_for() {
        let is_allowed = |listen: &str, plain_http| {
            address(&Options {
                listen: listen.into(),
                tls: None,
                plain_http,
                log_level: LevelFilter::OFF,
                cluster: None,
            })
            .is_ok()
        };
        assert!(is_allowed("127.0.0.1:80", false) && is_allowed("[::1]:80", false));
        assert!(!is_allowed("0.0.0.0:80", false) && !is_allowed("[::]:80", false));
        assert!(is_allowed("0.0.0.0:80", true));
    }
}
