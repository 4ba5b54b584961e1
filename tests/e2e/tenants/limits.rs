//! A Pipeline is held to its limits, and disturbs no other.
