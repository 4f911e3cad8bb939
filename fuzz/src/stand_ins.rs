//! Names that the included modules mention and no target runs. The real ones would bring in the web
//! server and both stores.

pub struct HttpRequest;

impl HttpRequest {
    pub fn match_info(&self) -> &Self {
        self
    }

    pub fn query(&self, _: &str) -> &str {
        ""
    }
}

pub mod store {
    #[derive(Debug, Clone, thiserror::Error)]
    pub enum StoreError {
        #[error("damaged")]
        Damaged {},
    }
}

pub mod metrics {
    pub struct Metrics;
    pub static METRICS: Metrics = Metrics;

    impl Metrics {
        pub fn store_failed(&self, _: &str, _: &super::store::StoreError) {}
    }
}

pub mod answer {
    pub struct Failure;

    impl Failure {
        pub fn missing(_: &str) -> Self {
            Self
        }
    }

    impl From<crate::model::Invalid> for Failure {
        fn from(_: crate::model::Invalid) -> Self {
            Self
        }
    }
}
