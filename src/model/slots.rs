//! A table whose entries keep their places, since facts name them by place.

use serde::{Deserialize, Serialize};

/// A removed entry leaves a vacant place, which the next new one takes. Callers keep it below 256
/// places.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Slots<T>(Vec<Option<T>>);

impl<T> Default for Slots<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Slots<T> {
    /// How many places there are, vacant ones too.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().flatten()
    }

    /// Each entry after its place.
    pub fn placed(&self) -> impl Iterator<Item = (u8, &T)> {
        (0..=u8::MAX)
            .zip(&self.0)
            .filter_map(|(place, entry)| Some((place, entry.as_ref()?)))
    }

    pub fn get(&self, place: u8) -> Option<&T> {
        self.0.get(usize::from(place))?.as_ref()
    }

    pub fn get_mut(&mut self, place: u8) -> Option<&mut T> {
        self.0.get_mut(usize::from(place))?.as_mut()
    }

    /// Puts the entry in the first vacant place, and gives that.
    pub fn add(&mut self, entry: T) -> u8 {
        let place = self
            .0
            .iter()
            .position(Option::is_none)
            .unwrap_or(self.0.len());
        if place == self.0.len() {
            self.0.push(None);
        }
        self.0[place] = Some(entry);
        place as u8
    }

    pub fn remove_if(&mut self, goes: impl Fn(&T) -> bool) {
        for entry in &mut self.0 {
            entry.take_if(|entry| goes(entry));
        }
    }
}
