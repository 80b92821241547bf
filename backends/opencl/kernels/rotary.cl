// Computes one element of the output.
kernel void rotary(TENSOR(parameters), TENSOR(input), TENSOR(cosines), TENSOR(sines), TENSOR(output)) {
  global const struct Rotation* p = AT(struct Rotation, parameters);
  const int i = get_global_id(0);
  const int head = i / p->depth;
  const int place = i % p->depth;
  if (head >= count_of(&p->heads, p->heads.rank)) return;
  float x = AT(float, input)[i];
  if (place < 2 * p->pairs) {
    const bool is_second = p->adjacent ? place % 2 : place >= p->pairs;
    const int distance = p->adjacent ? 1 : p->pairs;
    const int angle = offset_in(&p->heads, p->heads.rank, 0, head) + (p->adjacent ? place / 2 : place % p->pairs);
    const float other = is_second ? AT(float, input)[i - distance] : -AT(float, input)[i + distance];
    x = x * AT(float, cosines)[angle] + other * AT(float, sines)[angle];
  }
  AT(float, output)[i] = x;
}
