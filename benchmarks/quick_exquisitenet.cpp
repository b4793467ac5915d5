// The training pass of ExquisiteNet's five stages, for up to 32 grey images of 28x28 pixels.
// quick_exquisitenet.py builds and calls it. Maps are (image, row, column, channel). Loops run along
// a whole row of W = Side * C values, since 12 or 50 channels would not fill a vector register.

#include <algorithm>
#include <cmath>

#define EACH(i, count) for (int i = 0; i < (count); ++i)
#define CHANNELS _Pragma("omp simd") EACH(c, C)
#define ALONG _Pragma("omp simd") EACH(x, W)

// From the BLAS that PyTorch has loaded.
extern "C" void sgemm_(const char*, const char*, const int*, const int*, const int*, const float*,
                       const float*, const int*, const float*, const int*, const float*, float*,
                       const int*);

namespace {

constexpr int MAX_IMAGES = 32;
int images;
float *weights, *gradients, *statistics;

// out (m, n) = a (m, k) b (k, n). 'T' says that a factor is stored transposed.
void product(char ta, char tb, int m, int n, int k, const float* a, const float* b, float* out) {
    const float one = 1, zero = 0;
    const int lda = ta == 'T' ? m : k, ldb = tb == 'T' ? k : n;
    sgemm_(&tb, &ta, &n, &m, &k, &one, b, &ldb, a, &lda, &zero, out, &n);
}

// Layers claim their places in the flat vectors as they are declared, which is PyTorch's order.
int weights_claimed = 0, statistics_claimed = 0;
int claim(int& claimed, int size) { return (claimed += size) - size; }

// A value for each channel, repeated for each pixel of a row.
template <int C, int Side> struct alignas(64) Row {
    float values[Side * C] = {};

    Row() = default;
    explicit Row(const float* from, int stride = 1) {
        EACH(j, Side) CHANNELS values[j * C + c] = from[c * stride];
    }
    float& operator[](int x) { return values[x]; }
    void add_up(float* to, float factor = 1, int stride = 1) const {
        float sum[C] = {};
        EACH(j, Side) CHANNELS sum[c] += values[j * C + c];
        CHANNELS to[c * stride] = factor * sum[c];
    }
};

template <int In, int Out> struct Linear {
    const int at = claim(weights_claimed, In * Out);
    const float* input;

    void forward(int count, const float* in, float* out) {
        product('N', 'T', count, Out, In, input = in, weights + at, out);
    }
    void backward(int count, const float* dout, float* din) {
        product('T', 'N', Out, In, count, dout, input, gradients + at);
        product('N', 'N', count, In, Out, dout, weights + at, din);
    }
};

template <int In, int C, int Side> struct Pointwise {
    static constexpr int W = Side * C;
    using Row = ::Row<C, Side>;
    Linear<In, C> linear;
    const int at = claim(weights_claimed, 2 * C), running_at = claim(statistics_claimed, 2 * C);
    float normal[MAX_IMAGES * Side][W], inverses[C];

    void forward(const float* in, float (*out)[W], float floor) {
        const int rows = images * Side, count = rows * Side;
        float means[C], variances[C], *running = statistics + running_at;
        linear.forward(count, in, *normal);
        Row sum, squares, scale(weights + at), shift(weights + at + C);
        EACH(r, rows) ALONG sum[x] += normal[r][x];
        sum.add_up(means, 1.f / count);
        Row mean(means);
        EACH(r, rows) ALONG squares[x] += (normal[r][x] - mean[x]) * (normal[r][x] - mean[x]);
        squares.add_up(variances, 1.f / count);
        CHANNELS {
            inverses[c] = 1 / std::sqrt(variances[c] + 1e-5f);
            running[c] += 0.1f * (means[c] - running[c]);
            running[C + c] += 0.1f * (variances[c] * count / (count - 1) - running[C + c]);
        }
        Row inverse(inverses);
        EACH(r, rows) ALONG {
            normal[r][x] = (normal[r][x] - mean[x]) * inverse[x];
            const float value = normal[r][x] * scale[x] + shift[x];
            out[r][x] = value < floor ? floor : value;
        }
    }
    void backward(float (*dout)[W], float* din) {  // Overwrites dout.
        const int rows = images * Side, count = rows * Side;
        const float share = 1.f / count;
        Row dscale, dshift, scale(weights + at), inverse(inverses);
        EACH(r, rows) ALONG dscale[x] += dout[r][x] * normal[r][x], dshift[x] += dout[r][x];
        dscale.add_up(gradients + at), dshift.add_up(gradients + at + C);
        dscale = Row(gradients + at), dshift = Row(gradients + at + C);
        EACH(r, rows) ALONG dout[r][x] =
            scale[x] * inverse[x] * (dout[r][x] - share * (dshift[x] + normal[r][x] * dscale[x]));
        linear.backward(count, *dout, din);
    }
};

inline float hard_swish(float x) { return x * std::fmin(std::fmax(x + 3, 0.f), 6.f) * (1.f / 6); }
inline float hard_swish_slope(float x) { return (x > -3) * (x < 3 ? x * (1.f / 3) + 0.5f : 1); }

template <int C, int Side> struct Branch {
    static constexpr int W = Side * C, H = C / 3;
    using Row = ::Row<C, Side>;
    using Maps = float[MAX_IMAGES][Side][W];
    Pointwise<C, C, Side> pointwise;
    const int at = claim(weights_claimed, 10 * C);
    Linear<C, H> squeeze;
    Linear<H, C> excite;
    Maps active, mixed;
    Row kernel[9];
    float padded[Side + 2][W + 2 * C] = {};  // One image, with a border of zeros.
    float means[MAX_IMAGES][C], hidden[MAX_IMAGES * H], gates[MAX_IMAGES][C];

    float beside(int i, int x, int tap) const { return padded[i + tap / 3][x + tap % 3 * C]; }

    void forward(Maps in, Maps added, Maps out) {
        pointwise.forward(**in, *active, 0);
        EACH(tap, 9) kernel[tap] = Row(weights + at + tap, 9);
        Row bias(weights + at + 9 * C);
        EACH(n, images) {
            Row sum;
            EACH(i, Side) ALONG padded[i + 1][x + C] = active[n][i][x];
            EACH(i, Side) ALONG {
                float value = bias[x];
                EACH(tap, 9) value += kernel[tap][x] * beside(i, x, tap);
                sum[x] += hard_swish(mixed[n][i][x] = value);
            }
            sum.add_up(means[n], 1.f / (Side * Side));
        }
        squeeze.forward(images, *means, hidden);
        EACH(i, images * H) hidden[i] = std::fmax(hidden[i], 0.f);
        excite.forward(images, hidden, *gates);
        EACH(n, images) {
            CHANNELS gates[n][c] = 1 / (1 + std::exp(-gates[n][c]));
            Row gate(gates[n]);
            EACH(i, Side) ALONG out[n][i][x] = hard_swish(mixed[n][i][x]) * gate[x] + added[n][i][x];
        }
    }
    void backward(Maps dout, Maps din) {
        float dgates[MAX_IMAGES][C], dhidden[MAX_IMAGES * H], dmeans[MAX_IMAGES][C];
        EACH(n, images) {
            Row dgate;
            EACH(i, Side) ALONG dgate[x] += dout[n][i][x] * hard_swish(mixed[n][i][x]);
            dgate.add_up(dgates[n]);
            CHANNELS dgates[n][c] *= gates[n][c] * (1 - gates[n][c]);
        }
        excite.backward(images, *dgates, dhidden);
        EACH(i, images * H) dhidden[i] *= hidden[i] > 0;
        squeeze.backward(images, dhidden, *dmeans);
        Row dkernel[9], dbias;
        EACH(n, images) {
            Row gate(gates[n]), dmean(dmeans[n]);
            EACH(i, Side) ALONG dbias[x] += padded[i + 1][x + C] = hard_swish_slope(mixed[n][i][x]) *
                (dout[n][i][x] * gate[x] + dmean[x] * (1.f / (Side * Side)));
            EACH(i, Side) ALONG {
                float slope = 0;
                EACH(tap, 9) {
                    slope += kernel[tap][x] * beside(i, x, 8 - tap);
                    dkernel[tap][x] += active[n][i][x] * beside(i, x, 8 - tap);
                }
                active[n][i][x] = (active[n][i][x] > 0) * slope;
            }
        }
        EACH(tap, 9) dkernel[tap].add_up(gradients + at + tap, 1, 9);
        dbias.add_up(gradients + at + 9 * C);
        pointwise.backward(*active, **din);
    }
};

template <int C, int Width, int From> struct Stage {
    static constexpr int Side = (From + 1) / 2, W = Side * Width;
    using Input = float[MAX_IMAGES][From][From * C];
    Pointwise<C, Width, Side> widen;
    Branch<Width, Side> first, second;
    float pooled[MAX_IMAGES][Side][Side][C];
    int corner[MAX_IMAGES][Side][Side][C];  // Which of the 2x2 pixels was the first largest.
    typename Branch<Width, Side>::Maps wide, middle, output, dmiddle, dwide;

    void forward(Input in) {
        EACH(n, images) EACH(i, Side) EACH(j, Side) {
            // At an odd edge a pixel stands in for its missing neighbour.
            const float* top = in[n][2 * i] + 2 * j * C;
            const float* bottom = top + (2 * i + 1 < From) * From * C;
            const int right = (2 * j + 1 < From) * C;
            CHANNELS {
                const float upper = std::fmax(top[c], top[c + right]);
                const float lower = std::fmax(bottom[c], bottom[c + right]);
                const int of_upper = upper > top[c], of_lower = 2 + (lower > bottom[c]);
                pooled[n][i][j][c] = std::fmax(upper, lower);
                corner[n][i][j][c] = lower > upper ? of_lower : of_upper;
            }
        }
        widen.forward(***pooled, *wide, -1e30f);
        first.forward(wide, wide, middle);
        second.forward(middle, wide, output);
    }
    void backward(Input din) {  // `output` holds its own gradient by now.
        second.backward(output, dmiddle);
        first.backward(dmiddle, dwide);
        EACH(n, images) EACH(i, Side) ALONG dwide[n][i][x] += dmiddle[n][i][x] + output[n][i][x];
        widen.backward(*dwide, ***pooled);
        if (din) EACH(n, images) EACH(i, From) EACH(j, From) CHANNELS din[n][i][j * C + c] =
            (corner[n][i / 2][j / 2][c] == i % 2 * 2 + j % 2) * pooled[n][i / 2][j / 2][c];
    }
};

Stage<1, 12, 28> one;
Stage<12, 50, 14> two;
Stage<50, 100, 7> three;
Stage<100, 200, 4> four;
Stage<200, 350, 2> five;

}  // namespace

extern "C" void forward(int count, float (*in)[28][28], float* all, float* running, float* out) {
    images = count, weights = all, statistics = running;
    one.forward(in);
    two.forward(one.output);
    three.forward(two.output);
    four.forward(three.output);
    five.forward(four.output);
    std::copy_n(**five.output, images * 350, out);
}

// For the last call of `forward`.
extern "C" void backward(const float* dout, float* all) {
    gradients = all;
    std::copy_n(dout, images * 350, **five.output);
    five.backward(four.output);
    four.backward(three.output);
    three.backward(two.output);
    two.backward(one.output);
    one.backward(nullptr);
}
