//! The checks behind the fuzz targets in `bin/`.

pub mod checks;
