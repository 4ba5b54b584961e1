//! What a pipeline, a recording and a state are shown of a Secret.

mod annotations;
mod canary;
