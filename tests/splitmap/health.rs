//! What the server tells its operator when the store is in trouble.
