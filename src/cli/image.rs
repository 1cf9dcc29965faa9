//! The report of `image`, as text.

use super::output::table;
use crate::commands::image::{Carried, Listed};
use crate::text::count;

pub fn describe(carried: &Carried) -> String {
    let row = |it: &Listed| vec![it.id.to_string(), it.name.clone()];
    let rows = table(0, &carried.images.iter().map(row).collect::<Vec<_>>());
    let (images, file) = (count(carried.images.len(), "image"), carried.file.display());
    match carried.backend {
        Some(backend) => format!("{rows}imported {images} for the {backend} backend\n"),
        None => format!("{rows}wrote {images} to {file} ({})\n", carried.size),
    }
}
