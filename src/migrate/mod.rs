//! Copying a Sixpack database into a store.
