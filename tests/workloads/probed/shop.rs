//! Calls `Cart::add` 3 times, and `Cart::drop` once.

struct Cart(u64);

impl Cart {
    #[inline(never)]
    fn add(&mut self, price: u64) {
        self.0 += price;
    }
}

impl Drop for Cart {
    #[inline(never)]
    fn drop(&mut self) {
        std::hint::black_box(self.0);
    }
}

fn main() {
    let mut cart = Cart(0);
    (0..3).for_each(|price| cart.add(price));
}
