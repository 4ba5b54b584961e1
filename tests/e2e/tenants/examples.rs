//! The example operators, as a stranger runs them from a registry.
