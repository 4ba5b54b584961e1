//! What a Pipeline may say, and `informlet manifests`.
