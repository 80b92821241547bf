// Copies one element for each step of some loops, whose operands are the input and the output.

PARAMETERS(Mapping);
DEFINE_LOOPS(p.loops)
const int inputs = 0, results = 1;

void run() {
  int last = p.loops.rank - 1;
  if (ID.x >= count_of(last + 1)) return;
  int from = offset_in(last + 1, 0, ID.x);
  int to = offset_in(last + 1, 1, ID.x);

  // Lone bytes need atomics, so where a row fills a word, the first of four writes them all.
  int stride = p.loops.strides[0][last];
  int first = ID.x % p.loops.extents[last] - (to & 3);
  if (size_of(p.output_type) == 1 && p.loops.strides[1][last] == 1 && first >= 0 &&
      first + 4 <= p.loops.extents[last]) {
    if ((to & 3) != 0) return;
#define BYTE(k) load_whole(inputs, of_uchar, from + k * stride).x
    uint bytes = stride == 1 ? load_bytes(inputs, from)
                             : BYTE(0) | BYTE(1) << 8 | BYTE(2) << 16 | BYTE(3) << 24;
    store_word(results, to >> 2, bytes);
    return;
  }
  store_whole(results, p.output_type, to, load_whole(inputs, p.output_type, from));
}
