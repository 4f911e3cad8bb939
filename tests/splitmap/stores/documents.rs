//! Documents that belong to no experiment.

use futures_util::future::try_join_all;

use super::*;
use crate::support::Server;

on_every_store!(
    a_server_logs_the_same_id_for_as_long_as_it_has_the_same_store,
    a_document_changes_only_from_the_version_that_the_writer_saw,
    documents_are_listed_in_pages_by_the_bytes_of_their_names,
    of_writers_who_race_for_a_name_one_gets_it,
);

const KIND: DocumentKind = DocumentKind::Store;

fn document(name: &str, version: u64) -> Document {
    Document {
        name: name.parse().unwrap(),
        version: id(version),
        body: format!("[{version}]").into(),
    }
}

impl Subject {
    pub(super) fn put_document(&self, name: &str, version: u64, replaces: Option<u64>) -> bool {
        let write = DocumentWrite::Put {
            document: document(name, version),
            replaces: replaces.map(id),
        };
        self.wait(self.store.commit_document(KIND, write))
    }

    pub(super) fn delete_document(&self, name: &str, version: u64) -> bool {
        let write = DocumentWrite::Delete {
            name: name.parse().unwrap(),
            version: id(version),
        };
        self.wait(self.store.commit_document(KIND, write))
    }

    fn document(&self, name: &str) -> Option<Document> {
        self.wait(self.store.document(KIND, &name.parse().unwrap()))
    }

    pub(super) fn documents(&self, after: Option<&str>, limit: usize) -> Vec<Document> {
        let after: Option<DocumentName> = after.map(|name| name.parse().unwrap());
        self.wait(self.store.documents(KIND, after.as_ref(), limit))
    }
}

fn a_document_changes_only_from_the_version_that_the_writer_saw(backend: Backend) {
    let x = Subject::new(backend);
    assert_eq!(x.document("x"), None);
    assert!(!x.put_document("x", 1, Some(9)));
    assert!(x.put_document("x", 1, None));
    assert!(!x.put_document("x", 2, None));
    assert!(!x.put_document("x", 2, Some(9)));
    assert_eq!(x.document("x"), Some(document("x", 1)));

    assert!(x.put_document("x", 2, Some(1)));
    assert!(!x.delete_document("x", 1));
    assert_eq!(x.document("x"), Some(document("x", 2)));
    assert!(x.delete_document("x", 2));
    assert!(!x.delete_document("x", 2));
    assert_eq!(x.document("x"), None);
    assert_eq!(x.documents(None, 9), []);
    assert_eq!(x.snapshot().experiment, x.experiment);
}

fn documents_are_listed_in_pages_by_the_bytes_of_their_names(backend: Backend) {
    let x = Subject::new(backend);
    for name in ["b", "å", "a:{1}", "B", "a", "-"] {
        assert!(x.put_document(name, 1, None));
    }
    let page = |after, limit| {
        x.documents(after, limit)
            .iter()
            .map(|found| found.name.to_string())
            .collect::<Vec<_>>()
    };
    assert_eq!(page(None, usize::MAX), ["-", "B", "a", "a:{1}", "b", "å"]);
    assert_eq!(page(Some("B"), 2), ["a", "a:{1}"]);
    assert_eq!(page(Some("absent"), 9), ["b", "å"]);
    assert!(page(Some("å"), 9).is_empty());
    assert!(page(None, 0).is_empty());
    assert_eq!(x.documents(None, 1), [document("-", 1)]);
    assert_eq!(x.wait(x.store.names()).len(), 1);
}

fn of_writers_who_race_for_a_name_one_gets_it(backend: Backend) {
    let x = Subject::new(backend);
    let writes = (0..8).map(|version| {
        x.store.commit_document(
            KIND,
            DocumentWrite::Put {
                document: document("x", version),
                replaces: None,
            },
        )
    });
    let made = x.wait(try_join_all(writes));
    let winners: Vec<_> = (0..8)
        .filter(|&version| made[version as usize])
        .map(|version| document("x", version))
        .collect();
    assert_eq!(x.documents(None, 9), winners);
}

fn a_server_logs_the_same_id_for_as_long_as_it_has_the_same_store(backend: Backend) {
    let logged_id =
        |server: &Server| server.log().rsplit_once("store_id=").unwrap().1[..16].to_owned();
    let mut server = Server::start(backend);
    let first = logged_id(&server);
    server.kill();
    assert_eq!(
        logged_id(&Server::on(server.store.clone(), &[], &[])),
        first
    );
    assert_ne!(logged_id(&Server::start(backend)), first);
}
