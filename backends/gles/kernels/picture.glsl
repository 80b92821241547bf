// Each work item makes one pixel of an image from a texture. It blends texels itself, because a
// sampler's weights may have as few as four bits.

PARAMETERS(Picture);
layout(binding = 0) uniform highp sampler2D picture;
const int results = 0;

vec4 texel(ivec2 place) {
  ivec2 inside = clamp(place, ivec2(0), textureSize(picture, 0) - 1);
  return roundEven(texelFetch(picture, inside, 0) * 255.0);
}

void run() {
  if (ID.x >= p.columns || ID.y >= p.rows) return;
  // The pixel's centre is so many texels past the centre of the one before the first.
  ivec2 pixel = ivec2(ID.x, p.is_bottom_first != 0 ? p.rows - 1 - ID.y : ID.y);
  ivec2 size = ivec2(p.columns, p.rows);
  ivec2 position = (2 * pixel + 1) * textureSize(picture, 0) + size;
  ivec2 low = position / (2 * size) - 1;
  ivec2 rest = position % (2 * size);
  vec2 fraction = vec2(rest) / vec2(2 * size);

  vec4 colour = mix(mix(texel(low), texel(low + ivec2(1, 0)), fraction.x),
                    mix(texel(low + ivec2(0, 1)), texel(low + 1), fraction.x), fraction.y);
  if (p.is_bgr != 0 && p.channels > 1) colour = colour.bgra;
  if (p.channels == 1) colour.r = dot(colour.rgb, vec3(0.299, 0.587, 0.114));
  for (int channel = 0; channel < p.channels; ++channel, colour = colour.gbar) {
    float x = nearest_quotient(nearest_sum(colour.r, -p.mean[channel]), p.deviation[channel]);
    if (p.type != of_float) x = roundEven(nearest_quotient(x, p.scale)) + p.zero;
    int place = (ID.y * p.columns + ID.x) * p.pixel_stride + channel * p.channel_stride;
    store_four(results, p.type, place, 1, vec4(x));
  }
}
