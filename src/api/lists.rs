//! A request's path and query, and the records that they name.

use axum::Json;
use axum::extract::{FromRequestParts, Path};
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::Serialize;
use settlewatch_core::domain::{Address, FieldError, Fields, quote};
use utoipa::ToSchema;

use super::body::Object;
use super::{Answer, Context, Problem};
use crate::store::{Filter, Listed, Listing, Page};

pub const DEFAULT_LIMIT: usize = 100;
pub const MAX_LIMIT: usize = 1_000;
/// Room for 100 addresses.
const MAX_SEARCH_BYTES: usize = 4_400;

#[derive(Serialize, ToSchema)]
pub struct List<T> {
    pub data: Vec<T>,
    /// The `cursor` of the next page, or null on the last.
    pub next: Option<String>,
}

impl<T> List<T> {
    pub fn of<R>(page: Page<R>, view: impl FnMut(R) -> T) -> Json<Self> {
        Json(Self { data: page.rows.into_iter().map(view).collect(), next: page.next.map(|seq| seq.to_string()) })
    }
}

/// The `{id}` of a route.
pub struct Id(pub String);

impl Id {
    pub fn address(&self) -> Answer<Address> {
        self.0.parse().map_err(|cause: String| bad_parameter(FieldError::new("id", cause)))
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Id {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(id)| Self(id)).map_err(|rejection| Problem::new(StatusCode::BAD_REQUEST, rejection.body_text()))
    }
}

pub struct Params(Object);

impl<S: Send + Sync> FromRequestParts<S> for Params {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        let pairs: Vec<(String, String)> =
            url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        let mut names = std::collections::BTreeSet::new();
        if let Some((name, _)) = pairs.iter().find(|(name, _)| !names.insert(name)) {
            return Err(bad_parameter(FieldError::new(name.chars().take(80).collect::<String>(), "is given twice")));
        }
        Ok(Self(Object::from_pairs(pairs)))
    }
}

pub fn bad_parameter(error: FieldError) -> Problem {
    Problem::field(StatusCode::BAD_REQUEST, error, None)
}

impl Params {
    /// A misspelt filter would otherwise return everything.
    pub fn allow(&self, filters: &[&str]) -> Answer<()> {
        self.allow_only(&[filters, &["limit", "cursor"]].concat())
    }

    /// For a request that has no pages.
    pub fn allow_only(&self, names: &[&str]) -> Answer<()> {
        self.0.allow_only(names).map_err(bad_parameter)
    }

    /// False if it is left out.
    pub fn flag(&self, name: &'static str) -> Answer<bool> {
        Ok(self.read(name, |text| text.parse().map_err(|_| "must be true or false".to_owned()))? == Some(true))
    }

    /// Whoever writes a bare `?preview` does not want the change made.
    pub fn is_preview(&self) -> Answer<bool> {
        Ok(self.flag("preview")? || (self.0.has("preview") && self.text("preview")?.is_none()))
    }

    /// `who` and `why`, for a request whose body is a file.
    pub fn fields(&self) -> &impl Fields {
        &self.0
    }

    pub fn read<T>(&self, name: &'static str, read: impl Fn(&str) -> Result<T, String>) -> Answer<Option<T>> {
        self.0.read(name, read).map_err(bad_parameter)
    }

    pub fn require<T>(&self, name: &'static str, read: impl Fn(&str) -> Result<T, String>) -> Answer<T> {
        self.read(name, read)?.ok_or_else(|| bad_parameter(FieldError::new(name, "is required")))
    }

    pub fn text(&self, name: &'static str) -> Answer<Option<String>> {
        self.read(name, |text| Ok(text.to_owned()))
    }

    /// What `q` asks for.
    pub fn search_text(&self) -> Answer<Option<String>> {
        self.read("q", |text| match text.len() {
            ..=MAX_SEARCH_BYTES => Ok(text.trim().to_owned()),
            _ => Err(format!("has a limit of {MAX_SEARCH_BYTES} bytes")),
        })
    }

    /// `true`, `false`, or `all`, which is `None`.
    pub fn flag_or_all(&self, name: &'static str, default: Option<bool>) -> Answer<Option<bool>> {
        let asked = self.read(name, |text| match text {
            "all" => Ok(None),
            _ => text.parse().map(Some).map_err(|_| format!("{} is not one of true, false, all", quote(text))),
        });
        Ok(asked?.unwrap_or(default))
    }

    /// A filter on the column of the same name.
    pub fn filter<T: std::str::FromStr<Err: ToString> + ToString>(
        &self,
        name: &'static [&'static str; 1],
    ) -> Answer<Option<Filter>> {
        self.filter_on::<T>(name[0], name)
    }

    pub fn filter_on<T: std::str::FromStr<Err: ToString> + ToString>(
        &self,
        name: &'static str,
        columns: &'static [&'static str],
    ) -> Answer<Option<Filter>> {
        Ok(Filter::on(columns, self.read(name, |text| text.parse::<T>().map_err(|cause| cause.to_string()))?))
    }

    pub fn position(&self, name: &'static str) -> Answer<Option<i64>> {
        self.read(name, |text| text.parse().map_err(|_| format!("{} did not come from this API", quote(text))))
    }

    pub fn limit(&self) -> Answer<usize> {
        let limit = self.read("limit", |text| {
            text.parse()
                .ok()
                .filter(|limit| (1..=MAX_LIMIT).contains(limit))
                .ok_or(format!("must be from 1 to {MAX_LIMIT}"))
        });
        Ok(limit?.unwrap_or(DEFAULT_LIMIT))
    }

    /// A page of a list that is made in memory, whose cursor is a place in it.
    pub fn page_of<T>(&self, all: impl Iterator<Item = T>) -> Answer<Json<List<T>>> {
        self.page_from(all.skip(self.offset()?))
    }

    /// How many items come before the page, in a list whose cursor counts them.
    pub fn offset(&self) -> Answer<usize> {
        Ok(usize::try_from(self.position("cursor")?.unwrap_or(0)).unwrap_or(0))
    }

    /// As `page_of`, given the items from the offset on.
    pub fn page_from<T>(&self, rest: impl Iterator<Item = T>) -> Answer<Json<List<T>>> {
        let (start, limit) = (self.offset()?, self.limit()?);
        let mut data: Vec<T> = rest.take(limit + 1).collect();
        let next = (data.len() > limit).then(|| (start + limit).to_string());
        data.truncate(limit);
        Ok(Json(List { data, next }))
    }

    pub async fn page<T: Listed>(
        &self,
        context: &Context,
        listing: Listing,
        filters: &[Option<Filter>],
    ) -> Answer<Page<T>> {
        let (after, limit) = (self.position("cursor")?.unwrap_or(0), self.limit()?);
        Ok(context.store.reader().await?.page(listing, filters, after, limit).await?)
    }
}

impl Context {
    pub(super) async fn find<T: Listed>(&self, listing: Listing, what: &str, id: &str) -> Answer<T> {
        self.store.reader().await?.one(listing, id).await?.ok_or_else(|| Problem::not_found(what, id))
    }
}
