// A convolution or a matrix product. Each work item keeps a tile of ROWS pixels by VECTORS
// vectors of filters in registers, and reads its windows where they lie, four channels at a time.
// Operands don't go through shared memory, which on mobile GPUs is no faster than the cache.
//
// TEAM work items may share a tile. They take turns with the channels, and add up at the end.
//
// The grid is [tiles of pixels, panels of filters, parts]. A part is a group or a matrix of a
// batch, and has four offsets: into the input, the weights, the output and the channels.
//
// GPUs multiply floats faster than integers. A float holds any sum of 256 products of bytes, so
// each such burst is exact, however it is rounded, fused or reordered.
const int burst = 256;

#define MEMBER (ID.x % TEAM)

#if TRANSPOSED

// Pixels that are a stride apart meet the same taps, so a line lists those together.
int line_length(Slide s) {
  return (s.output_ + s.stride - 1) / s.stride * s.stride;
}
int output_at(Slide s, int place) {
  int per_phase = line_length(s) / s.stride;
  return place % per_phase * s.stride + place / per_phase;
}
int input_under(Slide s, int place, int tap) {
  int spread = place + s.padding - tap * s.dilation;
  return spread >= 0 && spread % s.stride == 0 ? spread / s.stride : -1;
}

#else

int line_length(Slide s) {
  return s.output_;
}
int output_at(Slide s, int place) {
  return place;
}
int input_under(Slide s, int place, int tap) {
  return place * s.stride - s.padding + tap * s.dilation;
}

#endif

#if VECTORS == 1
#define EACH_VECTOR(f, r) f(r, 0)
#elif VECTORS == 2
#define EACH_VECTOR(f, r) f(r, 0) f(r, 1)
#endif

/// The column, row and image of a pixel of the output. The image is -1 if there is no such pixel.
ivec3 pixel_at(int index) {
  int line = index / line_length(p.columns);
  int x = output_at(p.columns, index % line_length(p.columns));
  int image = line / p.rows.output_;
  return ivec3(x, line % p.rows.output_, image < p.images && x < p.columns.output_ ? image : -1);
}

/// Where the input under a tap starts, or -1 for padding.
int start_under(ivec3 pixel, int down, int across) {
  int y = input_under(p.rows, pixel.y, down);
  int x = input_under(p.columns, pixel.x, across);
  bool is_inside = pixel.z >= 0 && uint(y) < uint(p.rows.input_) && uint(x) < uint(p.columns.input_);
  return is_inside ? ((pixel.z * p.rows.input_ + y) * p.columns.input_ + x) * p.input_stride : -1;
}

vec4 channels_of(int row, int channel) {
  vec4 x = vec4(load_inputs(max(row, 0) + channel));
  return row < 0 ? vec4(0.0) : x;
}

/// Four channels of four filters.
mat4 taps_at(int vector) {
  return mat4(vec4(load_weights(vector)), vec4(load_weights(vector + VECTORS)),
              vec4(load_weights(vector + 2 * VECTORS)), vec4(load_weights(vector + 3 * VECTORS)));
}

Sums sums[ROWS][VECTORS];
#if TEAM > 1
shared Sums shares[ROWS * VECTORS][LOCAL_X];
#endif
#if INTEGER
vec4 partial[ROWS][VECTORS];
#define BEGIN_BURST(r, v) partial[r][v] = vec4(0.0);
#define END_BURST(r, v) sums[r][v] += ivec4(partial[r][v]);
#else
#define partial sums
#define BEGIN_BURST(r, v)
#define END_BURST(r, v)
#endif

/// Adds the products of one tap, whose weights start at vector `panel`.
void add_tap(int rows[ROWS], int offset, int panel) {
  for (int channel = 4 * MEMBER; channel < p.channels;) {
#define BEGIN_ROW(r) EACH_VECTOR(BEGIN_BURST, r)
    EACH_ROW(BEGIN_ROW)
    int end = min(channel + burst * TEAM, p.channels);
    for (; channel + 4 <= end; channel += 4 * TEAM) {
      mat4 taps[VECTORS];
      vec4 x;
#define LOAD_FOUR(r, v) taps[v] = taps_at(panel + channel * VECTORS + v);
#define ADD_FOUR(r, v) partial[r][v] += taps[v] * x;
#define ADD_FOUR_TO_ROW(r) x = channels_of(rows[r], offset + channel); EACH_VECTOR(ADD_FOUR, r)
      EACH_VECTOR(LOAD_FOUR, 0)
      EACH_ROW(ADD_FOUR_TO_ROW)
    }
    for (; channel < end; ++channel) {
      vec4 taps[VECTORS];
      float x;
#define LOAD_ONE(r, v) taps[v] = vec4(load_weights(panel + channel * VECTORS + v));
#define ADD_ONE_TO_ROW(r) x = channels_of(rows[r], offset + channel).x; EACH_VECTOR(ADD_FOUR, r)
      EACH_VECTOR(LOAD_ONE, 0)
      EACH_ROW(ADD_ONE_TO_ROW)
    }
#define END_ROW(r) EACH_VECTOR(END_BURST, r)
    EACH_ROW(END_ROW)
  }
}

void run() {
  int first = ID.x / TEAM * ROWS;
  int column = ID.y * 4 * VECTORS;
#if TEAM == 1
  if (first >= p.images * p.rows.output_ * line_length(p.columns) || column >= p.filters) return;
#endif
  ivec4 part = ivec4(load_words(table, p.parts + 4 * ID.z));

  ivec3 pixels[ROWS];
#define START(r, v) sums[r][v] = MEMBER == 0 ? load_biases(part.w + column + 4 * v) : Sums(0);
#define START_ROW(r) pixels[r] = pixel_at(first + r); EACH_VECTOR(START, r)
  EACH_ROW(START_ROW)

  int panel = (part.y + column * p.rows.size * p.columns.size * p.channels) / 4;
  for (int down = 0; down < p.rows.size; ++down) {
    for (int across = 0; across < p.columns.size; ++across, panel += p.channels * VECTORS) {
      int rows[ROWS];
      int farthest = -1;
#define FIND_ROW(r) rows[r] = start_under(pixels[r], down, across); farthest = max(farthest, rows[r]);
      EACH_ROW(FIND_ROW)
      if (farthest >= 0) add_tap(rows, part.x, panel);
    }
  }

#if TEAM > 1
  int seat = int(gl_LocalInvocationID.x);
#define SHARE(r, v) shares[r * VECTORS + v][seat] = sums[r][v];
#define SHARE_ROW(r) EACH_VECTOR(SHARE, r)
  EACH_ROW(SHARE_ROW)
  memoryBarrierShared();
  barrier();
#endif

  // The epilogue is too long to have once for each vector, so each in turn is picked for it.
  for (int i = MEMBER; i < ROWS * VECTORS; i += TEAM) {
    Sums own = sums[0][0];
    ivec3 pixel = pixels[0];
#define PICK(r, v) if (i == r * VECTORS + v) own = sums[r][v], pixel = pixels[r];
#define PICK_FROM_ROW(r) EACH_VECTOR(PICK, r)
    EACH_ROW(PICK_FROM_ROW)
#if TEAM > 1
    own = Sums(0);
    for (int k = 0; k < TEAM; ++k) own += shares[i][seat - MEMBER + k];
#endif
    int channel = column + i % VECTORS * 4;
    if (pixel.z < 0 || channel >= p.filters) continue;
    int place = (pixel.z * p.rows.output_ + pixel.y) * p.columns.output_ + pixel.x;
    epilogue(own, part.w + channel, part.z + place * p.output_stride + channel,
             min(p.filters - channel, 4));
  }
}
