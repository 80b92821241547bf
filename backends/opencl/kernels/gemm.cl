// A convolution or a matrix product. Each work item keeps a tile of ROWS pixels by VECTORS
// vectors of filters in registers, and reads its windows where they lie, STEP channels at a time.
// Operands don't go through local memory, which on mobile GPUs is no faster than the cache.
//
// TEAM work items may share a tile. They take turns with the channels, and add up at the end.
//
// The grid is [tiles of pixels, panels of filters, parts]. A part is a group or a matrix of a
// batch, and has four offsets: into the input, the weights, the output and the channels.

#define COLUMNS (VECTORS * WIDTH)
#define MEMBER ((int)get_global_id(0) % TEAM)
/// From the end of a member's four channels to the start of its next four.
#define SKIPPED_WEIGHTS (4 * (TEAM - 1) * COLUMNS)

#if TRANSPOSED

// Pixels that are a stride apart meet the same taps, so a line lists those together.
INLINE int line_length(struct Slide s) {
  return (s.output + s.stride - 1) / s.stride * s.stride;
}
INLINE int output_at(struct Slide s, int place) {
  const int per_phase = line_length(s) / s.stride;
  return place % per_phase * s.stride + place / per_phase;
}
INLINE int input_under(struct Slide s, int output, int tap) {
  const int spread = output + s.padding - tap * s.dilation;
  return spread % s.stride == 0 ? spread / s.stride : -1;
}

#else

INLINE int line_length(struct Slide s) {
  return s.output;
}
INLINE int output_at(struct Slide s, int place) {
  return place;
}
INLINE int input_under(struct Slide s, int output, int tap) {
  return output * s.stride - s.padding + tap * s.dilation;
}

#endif

/// Adds the products of one channel, whose number in row `r` is `input`.
#define ADD_CHANNEL(input)                                                          \
  {                                                                                 \
    Sums taps[VECTORS];                                                             \
    UNROLL for (int v = 0; v < VECTORS; ++v) taps[v] = WEIGHTS(panel + v * WIDTH);  \
    UNROLL for (int r = 0; r < ROWS; ++r) {                                         \
      const Sums x = input;                                                         \
      UNROLL for (int v = 0; v < VECTORS; ++v) {                                    \
        sums[r][v] = MULTIPLY_ADD(x, taps[v], sums[r][v]);                          \
      }                                                                             \
    }                                                                               \
    panel += COLUMNS;                                                               \
  }

/// The same in float16, whose sums are too coarse for more channels than this.
#define BURST 32
#define ADD_TO_BURST(input)                                                     \
  {                                                                             \
    UNROLL for (int v = 0; v < VECTORS; ++v) {                                  \
      const half4 taps = vload4(v, panel);                                      \
      UNROLL for (int r = 0; r < ROWS; ++r) {                                   \
        burst[r][v] = MULTIPLY_ADD((half4)(input), taps, burst[r][v]);          \
      }                                                                         \
    }                                                                           \
    panel += COLUMNS;                                                           \
  }

kernel void gemm(TENSOR(parameters), TENSOR(input), TENSOR(weights), TENSOR(table),
                 TENSOR(output), TENSOR(residual)) {
  const struct Product p = *AT(struct Product, parameters);
  const int line = line_length(p.columns);
  const int first = get_global_id(0) / TEAM * ROWS;
  const int column = get_global_id(1) * COLUMNS;
#if TEAM == 1
  if (first >= p.images * p.rows.output * line || column >= p.filters) return;
#else
  local Sums shares[ROWS * VECTORS][LOCAL_X];
#endif
  const int4 part = vload4(get_global_id(2), AT(int, table) + p.parts);
  global const Input* const padding = (global const Input*)(AT(int, table) + p.padding);

  int images[ROWS], ys[ROWS], xs[ROWS];
  int place = first % line, y = first / line % p.rows.output, image = first / line / p.rows.output;
  UNROLL for (int r = 0; r < ROWS; ++r) {
    xs[r] = output_at(p.columns, place);
    ys[r] = y;
    images[r] = image < p.images && xs[r] < p.columns.output ? image : -1;
    if (++place == line) place = 0, ++y;
    if (y == p.rows.output) y = 0, ++image;
  }

  global const Number* biases = AT(Number, table) + part.w + column;
  Sums sums[ROWS][VECTORS];
  UNROLL for (int r = 0; r < ROWS; ++r) {
    UNROLL for (int v = 0; v < VECTORS; ++v) sums[r][v] = MEMBER == 0 ? LOAD(v, biases) : 0;
  }

  const int depth = p.rows.size * p.columns.size * p.channels;
  global const Weight* next = AT(Weight, weights) + part.y + column * depth + 4 * MEMBER * COLUMNS;
  for (int down = 0; down < p.rows.size; ++down) {
    for (int across = 0; across < p.columns.size; ++across) {
      global const Weight* panel = next;
      next += p.channels * COLUMNS;
      global const Input* rows[ROWS];
      bool any_inside = false;
      UNROLL for (int r = 0; r < ROWS; ++r) {
        const uint row = input_under(p.rows, ys[r], down);
        const uint place = input_under(p.columns, xs[r], across);
        const bool inside = images[r] >= 0 && row < p.rows.input && place < p.columns.input;
        const uint pixel = (images[r] * p.rows.input + row) * p.columns.input + place;
        rows[r] = inside ? AT(Input, input) + part.x + pixel * p.input_stride : padding;
        any_inside |= inside;
      }
      if (!any_inside && !BYTE_DOTS) continue;
      int channel = 4 * MEMBER;
#if BYTE_DOTS
      for (; channel < p.channels; channel += 4 * TEAM, panel += 4 * TEAM * COLUMNS) {
        char16 taps[VECTORS];
        UNROLL for (int v = 0; v < VECTORS; ++v) taps[v] = vload16(v, panel);
        UNROLL for (int r = 0; r < ROWS; ++r) {
          const char4 x = as_char4(vload4(0, rows[r] + channel) ^ (uchar)(p.flip ^ 0x80));
          UNROLL for (int v = 0; v < VECTORS; ++v) sums[r][v] = add_dots(x, taps[v], sums[r][v]);
        }
      }
#elif FLOAT16_SUMS
      while (channel + 4 <= p.channels) {
        half4 burst[ROWS][VECTORS] = {0};
        const int end = min(channel + BURST * TEAM, p.channels);
        for (; channel + 4 <= end; channel += 4 * TEAM, panel += SKIPPED_WEIGHTS) {
          half4 inputs[ROWS];
          UNROLL for (int r = 0; r < ROWS; ++r) inputs[r] = vload4(0, rows[r] + channel);
          ADD_TO_BURST(inputs[r].x)
          ADD_TO_BURST(inputs[r].y)
          ADD_TO_BURST(inputs[r].z)
          ADD_TO_BURST(inputs[r].w)
        }
        UNROLL for (int r = 0; r < ROWS; ++r) {
          UNROLL for (int v = 0; v < VECTORS; ++v) sums[r][v] += convert_float4(burst[r][v]);
        }
      }
#elif STEP == 4
      for (; channel + 4 <= p.channels; channel += 4 * TEAM, panel += SKIPPED_WEIGHTS) {
#if INTEGER
        int4 inputs[ROWS];
#else
        float4 inputs[ROWS];
#endif
        UNROLL for (int r = 0; r < ROWS; ++r) inputs[r] = INPUTS(4, rows[r] + channel);
        ADD_CHANNEL(inputs[r].x)
        ADD_CHANNEL(inputs[r].y)
        ADD_CHANNEL(inputs[r].z)
        ADD_CHANNEL(inputs[r].w)
      }
#endif
      for (; channel < p.channels; ++channel) ADD_CHANNEL(INPUT(rows[r] + channel))
    }
  }

  // From here the sums are in memory, so that the long code of the epilogue isn't unrolled.
#if TEAM == 1
  Sums results[ROWS * VECTORS];
#define RESULT(i) results[i]
#else
#define RESULT(i) shares[i][get_local_id(0)]
#endif
  int pixels[ROWS];
  UNROLL for (int r = 0; r < ROWS; ++r) {
    UNROLL for (int v = 0; v < VECTORS; ++v) RESULT(r * VECTORS + v) = sums[r][v];
    pixels[r] = images[r] < 0 ? -1 : (images[r] * p.rows.output + ys[r]) * p.columns.output + xs[r];
  }
#if TEAM > 1
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
  for (int i = MEMBER; i < ROWS * VECTORS; i += TEAM) {
    const int pixel = pixels[i / VECTORS];
    const int filter = column + i % VECTORS * WIDTH;
    if (pixel < 0 || filter >= p.filters) continue;
#if TEAM == 1
    const Sums result = results[i];
#else
    Sums result = 0;
    for (int k = 0; k < TEAM; ++k) result = WRAPPING_ADD(result, shares[i][get_local_id(0) - MEMBER + k]);
#endif
    epilogue(result, p, AT(float, table) + p.factors + part.w + filter, AT(float, residual),
             AT(uchar, output), part.z + pixel * p.output_stride + filter, p.filters - filter);
  }
}
