//! A Pipeline from its creation to its deletion, and what its status says.
