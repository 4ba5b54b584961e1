//! Made-up answers, for effects that are only printed.

use http::Method;

use crate::base::http_client::Response;

pub trait HttpStubs: Send + Sync {
    /// The error says that no stub answers this request.
    fn answer(&self, grant: &str, method: &Method, path: &str) -> Result<Response, String>;
}
