//! Generics, traits, closures and a name beyond ASCII, with inlined calls from the library.
use std::collections::BTreeMap;

mod geometry {
    pub trait Shape {
        fn area(&self) -> usize;
    }

    pub struct Grid<T, const N: usize>(pub [T; N]);

    #[inline(always)]
    fn weigh(value: &usize) -> usize {
        unsafe { std::ptr::read_volatile(value) }
    }

    impl<const N: usize> Shape for Grid<usize, N> {
        #[inline(never)]
        fn area(&self) -> usize {
            weigh(&self.0[0])
        }
    }
}

#[inline(never)]
fn größe(shape: &dyn geometry::Shape) -> usize {
    shape.area()
}

fn main() {
    let mut lengths = BTreeMap::new();
    for argument in std::env::args() {
        *lengths.entry(argument.len()).or_insert(0) += größe(&geometry::Grid([argument.len(); 3]));
    }
    println!("{:?}", lengths);
}
