// Computes one element of the output.

PARAMETERS(Rotation);
DEFINE_LOOPS(p.heads)
const int inputs = 0, cosines = 1, sines = 2, results = 3;

void run() {
  int head = ID.x / p.depth;
  int place = ID.x % p.depth;
  if (head >= count_of(p.heads.rank)) return;
  float x = load_float(inputs, ID.x);
  if (place < 2 * p.pairs) {
    bool is_adjacent = p.adjacent != 0;
    bool is_second = is_adjacent ? place % 2 == 1 : place >= p.pairs;
    int apart = is_adjacent ? 1 : p.pairs;
    int angle = offset_in(p.heads.rank, 0, head) + (is_adjacent ? place / 2 : place % p.pairs);
    float other = load_float(inputs, is_second ? ID.x - apart : ID.x + apart);
    x = x * load_float(cosines, angle) + (is_second ? other : -other) * load_float(sines, angle);
  }
  store_float(results, ID.x, x);
}
