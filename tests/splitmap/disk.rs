//! The embedded store on a disk that loses power, fills up, slows down or flips a bit.
