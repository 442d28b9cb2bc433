//! Prints `ferrule.h`. `make c-header` puts it in place.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    print!("{}", ferrule_header::generate()?);
    Ok(())
}
