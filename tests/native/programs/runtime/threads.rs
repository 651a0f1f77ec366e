//! Threads, panics, locks and sockets; with an argument, a stack overflow for Rust to report.
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

#[inline(never)]
fn leak() -> usize {
    let block = Vec::<u8>::with_capacity(30_000_000).leak();
    unsafe { std::ptr::read_volatile(&block.as_ptr()) as usize }
}

#[inline(never)]
fn overflow(depth: u64) -> u64 {
    let local = unsafe { std::ptr::read_volatile(&[depth; 32]) };
    if depth == u64::MAX { 0 } else { overflow(depth + 1) ^ unsafe { std::ptr::read_volatile(&local[3]) } }
}

fn work(total: Arc<Mutex<usize>>) {
    let end = Instant::now() + Duration::from_millis(200);
    while Instant::now() < end {
        let words: Vec<String> = (0..200).map(|i| i.to_string()).collect();
        assert!(std::panic::catch_unwind(|| std::panic::resume_unwind(Box::new(1))).is_err());
        *total.lock().unwrap() += words.len();
    }
}

fn main() {
    let total = Arc::new(Mutex::new(0));
    let threads: Vec<_> = (0..3).map(|_| total.clone()).map(|t| std::thread::spawn(|| work(t))).collect();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    client.write_all(b"ping").unwrap();
    listener.accept().unwrap().0.read_exact(&mut [0; 4]).unwrap();
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    assert!(leak() != 0);
    println!("finished");
    if std::env::args().len() > 1 {
        println!("{}", overflow(0));
    }
}
