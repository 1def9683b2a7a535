//! A toy operator: this test binary, serving an admission and a conversion webhook.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::{Request, Response};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};

#[tokio::test]
#[ignore = "the operator that other tests start"]
async fn serve() {
    let Ok(address) = std::env::var("TOY_ADDRESS") else { return };
    let address: std::net::SocketAddr = address.parse().expect("the toy cannot listen there");
    let folder = PathBuf::from(std::env::var_os("TOY_CERTIFICATES").unwrap());
    let chain = vec![CertificateDer::from_pem_file(folder.join("tls.crt")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(folder.join("tls.key")).unwrap();
    #[allow(deprecated, reason = "there is one provider, the one that kube is built on")]
    let tls = rustls::ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key).unwrap();
    let tls = tokio_rustls::TlsAcceptor::from(Arc::new(tls));
    println!("the toy is starting");
    // Like many an operator, it counts as ready before it listens.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    let listener = tokio::net::TcpListener::bind(address).await.unwrap();
    loop {
        let handshake = tls.accept(listener.accept().await.unwrap().0);
        tokio::spawn(async move {
            let stream = hyper_util::rt::TokioIo::new(handshake.await.ok()?);
            hyper::server::conn::http1::Builder::new()
                .serve_connection(stream, hyper::service::service_fn(admit))
                .await
                .ok()
        });
    }
}

/// Denies the name `denied`, and exits at the name `fatal`.
async fn admit(request: Request<Incoming>) -> http::Result<Response<Full<Bytes>>> {
    if !["/check", "/convert"].contains(&request.uri().path()) {
        return Response::builder().status(404).body(Full::default());
    }
    let review: Value = serde_json::from_slice(&request.collect().await.unwrap().to_bytes()).unwrap();
    let name = &review["request"]["name"];
    if name == "fatal" {
        std::process::exit(7);
    }
    let mut converted = review["request"]["objects"].as_array().cloned().unwrap_or_default();
    converted.iter_mut().for_each(|object| object["apiVersion"] = review["request"]["desiredAPIVersion"].clone());
    let response = json!({
        "uid": review["request"]["uid"],
        "allowed": name != "denied", "status": {"message": "the toy says no"},
        "convertedObjects": converted, "result": {"status": "Success"},
    });
    let answer = json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response});
    Response::builder().header("content-type", "application/json").body(answer.to_string().into())
}
