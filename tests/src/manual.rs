//! The manual's own text, for tests that run it as printed.

use std::fs;

use crate::paimon_clients::root;

/// A file of the repository.
pub fn read(path: &str) -> String {
    fs::read_to_string(root().join(path)).unwrap()
}

/// All of a page's blocks in a language: one that is added fails the tests that do not know it.
pub fn blocks<const N: usize>(page: &str, language: &str) -> [String; N] {
    let (page, fence) = (read(page), format!("```{language}\n"));
    let blocks = page.split(&fence).skip(1);
    let blocks = blocks.map(|block| block.split_once("```").unwrap().0.to_owned());
    Vec::from_iter(blocks).try_into().unwrap()
}
