// Allocates outside V8's heap, and prints the functions of V8's own stack trace.
const kept = [];
function leak(size) {
  console.log(JSON.stringify(new Error().stack.match(/at \w+ /g).map(text => text.slice(3, -1))));
  kept.push(Buffer.allocUnsafeSlow(size));
}
function caller(size) { leak(size); return size; }
function outermost() { return caller(30000000) + 1; }
outermost();
