//! Puts a script's questions, and those of its calls, to the script's own client.

use std::sync::Arc;

use tokio::sync::Mutex;

use crate::call::{Request, Unanswered};
use crate::wire::revision::Question;
use crate::wire::rpc::Answer;

pub struct QuestionTurns {
    request: Arc<Request>,
    /// Locked while a question is open, so that the user gets one at a time.
    was_refused: Mutex<bool>,
}

impl QuestionTurns {
    pub fn new(request: Arc<Request>) -> QuestionTurns {
        QuestionTurns { request, was_refused: Mutex::new(false) }
    }

    /// After one refusal the user is asked nothing more, so that a loop can't wear them down.
    pub async fn ask(&self, question: Question) -> Result<Answer, Unanswered> {
        let mut was_refused = self.was_refused.lock().await;
        if *was_refused {
            return Err(Unanswered::RefusedBefore);
        }
        let answer = self.request.ask(question).await;
        *was_refused = match &answer {
            Ok(Ok(answer)) => answer.get("action").is_some_and(|action| !action.is_str("accept")),
            Err(Unanswered::MissingCapability(_)) => false,
            Ok(Err(_)) | Err(_) => true,
        };
        answer
    }
}
