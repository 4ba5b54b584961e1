//! Reaching the API server: kube reads the kubeconfig and logs in, over the host's own connections.
//!
//! No error here quotes a kubeconfig, a credential or a plugin's output. kube's own errors do, so
//! each is put into other words.

mod context;
mod kubeconfig;
mod login;
mod session;

pub use kubeconfig::Kubeconfig;
pub use session::Session;
