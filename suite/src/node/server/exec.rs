//! Runs a command in a container. There is no terminal: a client that asks for one gets pipes.

use std::io;
use std::sync::Arc;

use futures::future::OptionFuture;
use serde_json::{Value, json};

use super::stream::Stream;
use super::upgrade::{Offer, Streams, upgrade};
use super::{Query, Request, Response};
use crate::node::pod::PodWorker;
use crate::node::runtime;

/// The streams, as SPDY names them and in the order in which a WebSocket numbers them.
const STREAMS: [&str; 4] = ["stdin", "stdout", "stderr", "error"];

const OFFER: Offer = Offer {
    spdy: &["v4.channel.k8s.io"],
    websocket: &["v5.channel.k8s.io", "v4.channel.k8s.io"],
    channels: STREAMS.len() as u8,
};

pub fn serve(worker: Arc<PodWorker>, container: &str, query: &Query, request: Request) -> Response {
    let (container, argv) = (container.to_owned(), query.all("command").map(str::to_owned).collect::<Vec<_>>());
    let wanted = [query.flag("input"), query.flag("output"), query.flag("error") && !query.flag("tty"), true];
    let has_terminal = query.flag("tty");
    upgrade(request, OFFER, async move |streams| {
        let Some([input, output, errors, Some(verdict)]) = gather(streams, wanted).await else { return };
        let (output, errors) = (output.map(|it| it.writer), errors.map(|it| it.writer));
        let run = async {
            let running = worker.running(&container)?;
            let errors = if has_terminal { &output } else { &errors };
            let streams = [input.is_some(), output.is_some(), errors.is_some()].map(runtime::Stream::piped_if);
            let mut child = running.spawn(&argv, streams).await?;

            let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
            // The command may end without reading all of its input, or outlast it.
            let feed = async {
                OptionFuture::from(input.zip(stdin).map(|(input, stdin)| input.reader.copy_to(stdin))).await;
                std::future::pending().await
            };
            let drain = async {
                tokio::join!(
                    OptionFuture::from(output.as_ref().zip(stdout).map(|(writer, pipe)| writer.copy_from(pipe))),
                    OptionFuture::from(errors.as_ref().zip(stderr).map(|(writer, pipe)| writer.copy_from(pipe))),
                );
                child.wait().await
            };
            tokio::select! {
                code = drain => Ok(code),
                never = feed => never,
            }
        };
        verdict.writer.send(status(run.await).to_string()).await;
        for writer in output.iter().chain(&errors).chain([&verdict.writer]) {
            writer.end().await;
        }
    })
}

/// The `wanted` streams, in the order of [`STREAMS`], once all of them are open.
async fn gather(streams: Streams, wanted: [bool; 4]) -> Option<[Option<Stream>; 4]> {
    let mut found = [const { None }; 4];
    match streams {
        Streams::WebSocket(streams) => {
            streams.into_iter().enumerate().for_each(|(index, stream)| found[index] = wanted[index].then_some(stream));
        }
        Streams::Spdy(mut opened) => {
            while found.iter().zip(wanted).any(|(stream, is_wanted)| is_wanted && stream.is_none()) {
                let stream = opened.recv().await?;
                if let Some(index) = STREAMS.iter().position(|&name| name == stream.header("streamtype")) {
                    found[index] = Some(stream);
                }
            }
        }
    }
    Some(found)
}

fn status(outcome: io::Result<i32>) -> Value {
    match outcome {
        Ok(0) => json!({"metadata": {}, "status": "Success"}),
        Ok(code) => json!({
            "metadata": {}, "status": "Failure", "reason": "NonZeroExitCode",
            "message": format!("command terminated with non-zero exit code: {code}"),
            "details": {"causes": [{"reason": "ExitCode", "message": code.to_string()}]},
        }),
        Err(error) => {
            json!({"metadata": {}, "status": "Failure", "reason": "InternalError", "code": 500, "message": error.to_string()})
        }
    }
}
