//! `serve --stdio`: one local client, who needs no sign-in and calls as `anonymous`.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use tokio::sync::{mpsc, oneshot};

use super::door::McpDoor;
use super::duplex::DuplexConnection;
use super::standard_streams::{read_stdin, write_stdout};
use crate::call::{Caller, Failure};
use crate::doors::body;
use crate::doors::refusal::Refusal;
use crate::memory::Overflow;
use crate::wire::json::Json;
use crate::wire::lines::{self, Line, SkippedText};

/// How long closing waits for the client to read the last messages.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// The MCP client on standard input and output.
pub struct StdioTransport {
    connection: Arc<DuplexConnection>,
    /// Completes when the thread that writes standard output has ended.
    written: oneshot::Receiver<()>,
}

impl StdioTransport {
    pub fn open(door: &Arc<McpDoor>) -> StdioTransport {
        let (connection, messages) =
            DuplexConnection::new(door.dispatcher.clone(), Arc::new(Caller::anonymous()), None, None);
        let (done, written) = oneshot::channel();
        std::thread::spawn(move || {
            write_stdout(messages);
            done.send(())
        });
        StdioTransport { connection, written }
    }

    /// Serves messages until standard input ends.
    pub async fn serve(&self, door: &McpDoor) {
        let (sender, mut lines) = mpsc::channel(16);
        let limit = door.gateway.snapshot().config().limits.max_request.0;
        // Reading has a thread of its own, since a blocked read would hold up the runtime's shutdown.
        std::thread::spawn(move || read_stdin(limit, &sender));
        while let Some(line) = lines.recv().await {
            let limits = door.gateway.snapshot().config().limits.clone();
            let (id, read) = match line {
                Line::Whole(text) if text.trim_ascii().is_empty() => continue,
                Line::Whole(text) => match body::parse(&self.connection.caller, text.clone(), &limits) {
                    Ok(json) => (None, Ok(json)),
                    // Valid JSON that is only nested too deeply has an id, which its error can carry.
                    refused if Json::parse(text.clone()).is_ok() => {
                        (lines::id_at_either_end(&text, &text), refused)
                    }
                    refused => (None, refused),
                },
                Line::Skipped(SkippedText { head, tail, overflow, .. }) => {
                    let refusal = match overflow {
                        Overflow::TooLarge => body::too_large(&limits),
                        Overflow::NoRoom | Overflow::OverShare => {
                            Refusal::no_room(Failure::no_memory(overflow))
                        }
                    };
                    (lines::id_at_either_end(&head, &tail), Err(refusal))
                }
            };
            let received = async {
                self.connection.receive(self.connection.caller.clone(), HeaderMap::new(), read?).await
            };
            if let Err(refusal) = received.await {
                self.connection.send_refusal(id, &refusal).await;
            }
        }
        // The client has gone, so calls must stop waiting for its answers.
        door.dispatcher.questions.clear();
    }

    pub async fn until_idle(&self) {
        self.connection.until_idle().await;
    }

    pub async fn close(self) {
        self.connection.close();
        drop(self.connection);
        let _ = tokio::time::timeout(FLUSH_TIMEOUT, self.written).await;
    }
}
