//! The manual agrees with the product.

mod configurations;
mod generated;
#[cfg(feature = "full")]
mod guide;
mod links;
mod pages;
mod picture;
