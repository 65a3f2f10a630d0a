//! What all requests that change the books share: a preview, `If-Match`, and who asks and why.

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::Method;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use settlewatch_core::domain::{FieldError, Fields, Handling};
use utoipa::ToSchema;

use super::access::Caller;
use super::lists::Params;
use super::versions::{Conditional, IfMatch, Target};
use super::{Answer, Context, Problem};
use crate::engine::effect::Effect;
use crate::engine::{Command, Intent, Outcome};
use crate::store::keys::KeyRole;

/// Whether the route takes a [`Submission`]. Any other refuses `preview` and `If-Match`, lest it act in spite of them.
pub fn takes_submission(method: &Method, route: &str) -> bool {
    let steps: Vec<&str> = route.split('/').skip(2).collect();
    match (method.as_str(), &steps[..]) {
        ("PATCH", _) => true,
        ("POST", ["refunds", "check"] | ["refunds", _, "link"] | ["wallets", _, "proof"]) => false,
        ("POST", ["imports", _, "undo"] | ["payouts", _, "cancel"] | ["decisions" | "approvals"]) => true,
        ("POST", ["orders" | "refunds" | "wallets" | "alerts" | "write-offs" | "classifications", ..]) => true,
        _ => false,
    }
}

#[derive(Clone, Default, ToSchema)]
#[schema(as = WhoAndWhy)]
pub struct Reason {
    /// By default the name of the key.
    pub who: Option<String>,
    pub why: Option<String>,
}

impl Reason {
    pub const FIELDS: &[&str] = &["who", "why"];

    pub fn read(fields: &impl Fields) -> Result<Self, FieldError> {
        Ok(Self { who: fields.id("who")?, why: fields.free_text("why")?.filter(|why| !why.trim().is_empty()) })
    }
}

pub struct Submission {
    pub key: Option<String>,
    pub condition: Option<IfMatch>,
    pub reason: Reason,
    pub is_preview: bool,
    /// Refusals name a record by its place.
    pub is_array: bool,
    pub only_adds: bool,
    role: KeyRole,
}

impl<S: Send + Sync> FromRequestParts<S> for Submission {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        let params = Params::from_request_parts(parts, state).await?;
        // A misspelt `preview` must not make the change.
        params.allow_only(if parts.uri.path() == "/v1/refunds" { &["preview", "check"] } else { &["preview"] })?;
        let (Caller(key), role) = (parts.extensions.get().cloned().unwrap_or(Caller(None)), parts.extensions.get());
        Ok(Self {
            key,
            condition: IfMatch::of(&parts.headers),
            reason: Reason::default(),
            is_preview: params.is_preview()?,
            is_array: false,
            only_adds: false,
            role: role.copied().unwrap_or(KeyRole::Viewer),
        })
    }
}

impl Submission {
    pub fn because(self, fields: &impl Fields) -> Result<Self, FieldError> {
        Ok(Self { reason: Reason::read(fields)?, ..self })
    }

    /// A preview needs none, so that the effect can be seen before the reason is written.
    pub fn require_why(&self, because: &str) -> Result<(), FieldError> {
        match self.is_preview || self.reason.why.is_some() {
            true => Ok(()),
            false => Err(FieldError::new("why", format!("is required {because}"))),
        }
    }

    pub fn handling(&self) -> Handling {
        let Reason { who, why } = self.reason.clone();
        let who = who.or_else(|| self.key.clone()).unwrap_or_else(|| "api".to_owned());
        Handling { at: crate::clock::now(), who: Some(who), key: self.key.clone(), why }
    }

    pub fn is_operator(&self) -> bool {
        self.role >= KeyRole::Operator
    }

    pub async fn run<C: Command>(
        self,
        context: &Context,
        targets: impl IntoIterator<Item = Target>,
        command: C,
    ) -> Changed<C::Output> {
        let is_operator = self.is_operator();
        let Self { key, condition, reason: Reason { who, why }, is_preview, is_array, only_adds, .. } = self;
        let command = Conditional { condition, targets: targets.into_iter().collect(), command };
        let intent = Intent { command, who, why, is_operator, only_adds, is_preview };
        match context.engine()?.run(key, intent).await?.map_err(|refusal| Problem::refused(refusal, is_array))? {
            Outcome::Done(output) => Ok(output),
            Outcome::Previewed(effect) => Err(Unchanged::Previewed(effect)),
        }
    }
}

/// The answer to a request that has changed nothing.
pub enum Unchanged {
    Refused(Problem),
    Previewed(Box<Effect>),
}

pub type Changed<T> = Result<T, Unchanged>;

impl<E: Into<Problem>> From<E> for Unchanged {
    fn from(error: E) -> Self {
        Self::Refused(error.into())
    }
}

impl IntoResponse for Unchanged {
    fn into_response(self) -> Response {
        match self {
            Self::Refused(problem) => problem.into_response(),
            Self::Previewed(effect) => Json(effect).into_response(),
        }
    }
}
