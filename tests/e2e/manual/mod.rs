//! The manual agrees with the product.

#[cfg(feature = "full")]
mod guide;
mod links;
mod pages;
mod picture;
