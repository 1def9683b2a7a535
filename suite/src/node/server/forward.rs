//! Port-forward. Each connection to the pod is a pair of streams, one for data and one for an error.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::join_all;
use tokio::task::JoinSet;

use super::stream::Stream;
use super::upgrade::{Offer, Streams, upgrade};
use super::{Query, Request, Response};
use crate::node::pod::PodWorker;

pub fn serve(worker: Arc<PodWorker>, query: &Query, request: Request) -> Response {
    let ports = query.all("port").flat_map(|list| list.split(',')).filter_map(|port| port.parse().ok());
    let ports: Vec<u16> = ports.take(127).collect();
    let offer =
        Offer { spdy: &["portforward.k8s.io"], websocket: &["v4.channel.k8s.io"], channels: 2 * ports.len() as u8 };
    upgrade(request, offer, async move |streams| match streams {
        Streams::WebSocket(streams) => {
            let (mut streams, worker) = (streams.into_iter(), &worker);
            let pairs = ports.into_iter().filter_map(|port| Some((port, streams.next()?, streams.next()?)));
            join_all(pairs.map(|(port, data, errors)| async move {
                data.writer.send(port.to_le_bytes().to_vec()).await;
                errors.writer.send(port.to_le_bytes().to_vec()).await;
                forward(worker.clone(), port, data, errors).await;
            }))
            .await;
        }
        Streams::Spdy(mut opened) => {
            let (mut halves, mut connections) = (HashMap::<String, Stream>::new(), JoinSet::new());
            while let Some(stream) = opened.recv().await {
                let request = stream.header("requestid").to_owned();
                let Some(other) = halves.remove(&request) else {
                    halves.insert(request, stream);
                    continue;
                };
                let (data, errors) =
                    if stream.header("streamtype") == "data" { (stream, other) } else { (other, stream) };
                connections.spawn(forward(worker.clone(), data.header("port").parse().unwrap_or(0), data, errors));
                while connections.try_join_next().is_some() {}
            }
        }
    })
}

async fn forward(worker: Arc<PodWorker>, port: u16, data: Stream, errors: Stream) {
    match worker.network.connect(port).await {
        Ok(mut socket) => {
            let _ = socket.set_nodelay(true);
            let (from_pod, to_pod) = socket.split();
            let send = async {
                data.reader.copy_to(to_pod).await;
                std::future::pending().await
            };
            tokio::select! {
                () = data.writer.copy_from(from_pod) => {}
                () = send => {}
            }
        }
        Err(error) => drop(errors.writer.send(format!("cannot reach port {port} of {}: {error}", worker.name)).await),
    }
    data.writer.end().await;
    errors.writer.end().await;
}
