//! A Pipeline acts as its namespace's account, and as nothing else.
