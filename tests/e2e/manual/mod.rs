//! The manual agrees with the product.

mod links;
mod pages;
mod picture;
