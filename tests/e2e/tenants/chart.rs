//! What the chart installs for tenants.
