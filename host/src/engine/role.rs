//! Whether this replica delivers a pipeline's events, or only queues them.

use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// It calls its handler.
    #[default]
    Active,
    /// Another replica leads, and may have delivered any change that this one sees.
    Standby,
}

/// The one record of a pipeline's role. Its inbox, its queue and its status read it, and only
/// `Pipeline::set_role` writes it, between two steps.
#[derive(Clone, Default)]
pub struct SharedRole(Arc<Mutex<Role>>);

impl SharedRole {
    pub fn get(&self) -> Role {
        *self.0.lock()
    }

    pub fn is_standby(&self) -> bool {
        self.get() == Role::Standby
    }

    pub(super) fn set(&self, role: Role) {
        *self.0.lock() = role;
    }
}
