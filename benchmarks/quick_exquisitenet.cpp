// The training pass of ExquisiteNet's five stages, for up to 32 grey images of 28x28 pixels.
// quick_exquisitenet.py builds and calls it. Maps are (image, row, column, channel).

#include <algorithm>
#include <cmath>

#define EACH(i, count) for (int i = 0; i < (count); ++i)
#define CHANNELS _Pragma("omp simd") EACH(c, C)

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

template <int In, int Out> struct Linear {
    const int at = claim(weights_claimed, In * Out);
    const float* input;

    void forward(int rows, const float* x, float* y) {
        product('N', 'T', rows, Out, In, input = x, weights + at, y);
    }
    void backward(int rows, const float* dy, float* dx) {
        product('T', 'N', Out, In, rows, dy, input, gradients + at);
        product('N', 'N', rows, In, Out, dy, weights + at, dx);
    }
};

template <int In, int C, int Pixels> struct Pointwise {
    Linear<In, C> linear;
    const int at = claim(weights_claimed, 2 * C), running_at = claim(statistics_claimed, 2 * C);
    float normal[MAX_IMAGES * Pixels][C], inverse[C];

    void forward(const float* x, float (*y)[C], float floor) {
        const int rows = images * Pixels;
        const float *scale = weights + at, *shift = scale + C;
        float mean[C] = {}, squares[C] = {}, *running = statistics + running_at;
        linear.forward(rows, x, *normal);
        EACH(r, rows) CHANNELS mean[c] += normal[r][c];
        CHANNELS mean[c] /= rows;
        EACH(r, rows) CHANNELS squares[c] += (normal[r][c] - mean[c]) * (normal[r][c] - mean[c]);
        CHANNELS {
            inverse[c] = 1 / std::sqrt(squares[c] / rows + 1e-5f);
            running[c] += 0.1f * (mean[c] - running[c]);
            running[C + c] += 0.1f * (squares[c] / (rows - 1) - running[C + c]);
        }
        EACH(r, rows) CHANNELS {
            normal[r][c] = (normal[r][c] - mean[c]) * inverse[c];
            const float value = normal[r][c] * scale[c] + shift[c];
            y[r][c] = value < floor ? floor : value;
        }
    }
    void backward(float (*dy)[C], float* dx) {  // Overwrites dy.
        const int rows = images * Pixels;
        const float share = 1.f / rows, *scale = weights + at;
        float dscale[C] = {}, dshift[C] = {};
        EACH(r, rows) CHANNELS dscale[c] += dy[r][c] * normal[r][c], dshift[c] += dy[r][c];
        CHANNELS gradients[at + c] = dscale[c], gradients[at + C + c] = dshift[c];
        EACH(r, rows) CHANNELS dy[r][c] =
            scale[c] * inverse[c] * (dy[r][c] - share * (dshift[c] + normal[r][c] * dscale[c]));
        linear.backward(rows, *dy, dx);
    }
};

inline float hard_swish(float x) {
    const float low = x < -3 ? -3 : x;
    return x * ((low > 3 ? 3 : low) + 3) * (1.f / 6);
}
inline float hard_swish_slope(float x) { return x <= -3 ? 0 : x < 3 ? x * (1.f / 3) + 0.5f : 1; }

template <int C, int Side> struct Branch {
    static constexpr int P = Side * Side, H = C / 3;
    using Maps = float[MAX_IMAGES][P][C];
    Pointwise<C, C, P> pointwise;
    const int at = claim(weights_claimed, 10 * C);
    Linear<C, H> squeeze;
    Linear<H, C> excite;
    Maps active, mixed;
    float kernel[9][C], mean[MAX_IMAGES][C], hidden[MAX_IMAGES * H], gate[MAX_IMAGES][C];

    // Calls visit(output pixel, input pixel, tap) for each tap of a 3x3 kernel that is no padding.
    template <class Visit> static void taps(Visit visit) {
        EACH(tap, 9) {
            const int down = tap / 3 - 1, right = tap % 3 - 1;
            for (int i = std::max(0, -down); i < std::min(Side, Side - down); ++i)
                for (int j = std::max(0, -right); j < std::min(Side, Side - right); ++j)
                    visit(i * Side + j, (i + down) * Side + j + right, tap);
        }
    }
    void forward(Maps x, Maps added, Maps y) {
        pointwise.forward(**x, *active, 0);
        const float* bias = weights + at + 9 * C;
        EACH(tap, 9) CHANNELS kernel[tap][c] = weights[at + 9 * c + tap];
        EACH(n, images) {
            EACH(p, P) CHANNELS mixed[n][p][c] = bias[c];
            taps([&](int p, int q, int t) { CHANNELS mixed[n][p][c] += kernel[t][c] * active[n][q][c]; });
            float sum[C] = {};
            EACH(p, P) CHANNELS sum[c] += hard_swish(mixed[n][p][c]);
            CHANNELS mean[n][c] = sum[c] / P;
        }
        squeeze.forward(images, *mean, hidden);
        EACH(i, images * H) hidden[i] = std::max(hidden[i], 0.f);
        excite.forward(images, hidden, *gate);
        EACH(n, images) {
            CHANNELS gate[n][c] = 1 / (1 + std::exp(-gate[n][c]));
            EACH(p, P) CHANNELS y[n][p][c] = hard_swish(mixed[n][p][c]) * gate[n][c] + added[n][p][c];
        }
    }
    void backward(Maps dy, Maps dx) {
        float dgate[MAX_IMAGES][C] = {}, dhidden[MAX_IMAGES * H], dmean[MAX_IMAGES][C];
        EACH(n, images) {
            EACH(p, P) CHANNELS dgate[n][c] += dy[n][p][c] * hard_swish(mixed[n][p][c]);
            CHANNELS dgate[n][c] *= gate[n][c] * (1 - gate[n][c]);
        }
        excite.backward(images, *dgate, dhidden);
        EACH(i, images * H) dhidden[i] *= hidden[i] > 0;
        squeeze.backward(images, dhidden, *dmean);
        float dkernel[9][C] = {}, dbias[C] = {};
        EACH(n, images) {
            float dmixed[P][C], dactive[P][C] = {};
            EACH(p, P) CHANNELS dbias[c] += dmixed[p][c] =
                (dy[n][p][c] * gate[n][c] + dmean[n][c] * (1.f / P)) * hard_swish_slope(mixed[n][p][c]);
            taps([&](int p, int q, int t) {
                CHANNELS dkernel[t][c] += dmixed[p][c] * active[n][q][c];
                CHANNELS dactive[q][c] += dmixed[p][c] * kernel[t][c];
            });
            EACH(p, P) CHANNELS active[n][p][c] = active[n][p][c] > 0 ? dactive[p][c] : 0;
        }
        EACH(tap, 9) CHANNELS gradients[at + 9 * c + tap] = dkernel[tap][c];
        CHANNELS gradients[at + 9 * C + c] = dbias[c];
        pointwise.backward(*active, **dx);
    }
};

template <int C, int Width, int From> struct Stage {
    static constexpr int Side = (From + 1) / 2, P = Side * Side;
    using Input = float[MAX_IMAGES][From * From][C];
    Pointwise<C, Width, P> widen;
    Branch<Width, Side> first, second;
    float pooled[MAX_IMAGES][P][C];
    int source[MAX_IMAGES][P][C];
    typename Branch<Width, Side>::Maps wide, middle, output, dmiddle, dwide;

    // Calls visit(image, pooled pixel, input pixel, whether that is the first of its 2x2 block).
    template <class Visit> static void blocks(Visit visit) {
        EACH(n, images) EACH(i, From) EACH(j, From)
            visit(n, i / 2 * Side + j / 2, i * From + j, i % 2 + j % 2 == 0);
    }
    void forward(Input x) {
        blocks([&](int n, int p, int q, bool is_first) {
            CHANNELS {
                const bool wins = is_first | (x[n][q][c] > pooled[n][p][c]);
                pooled[n][p][c] = wins ? x[n][q][c] : pooled[n][p][c];
                source[n][p][c] = wins ? q : source[n][p][c];
            }
        });
        widen.forward(**pooled, *wide, -1e30f);
        first.forward(wide, wide, middle);
        second.forward(middle, wide, output);
    }
    void backward(Input dx) {  // `output` holds its own gradient by now.
        second.backward(output, dmiddle);
        first.backward(dmiddle, dwide);
        EACH(n, images) EACH(p, P) EACH(c, Width) dwide[n][p][c] += dmiddle[n][p][c] + output[n][p][c];
        widen.backward(*dwide, **pooled);
        if (dx) blocks([&](int n, int p, int q, bool) {
            CHANNELS dx[n][q][c] = source[n][p][c] == q ? pooled[n][p][c] : 0;
        });
    }
};

Stage<1, 12, 28> one;
Stage<12, 50, 14> two;
Stage<50, 100, 7> three;
Stage<100, 200, 4> four;
Stage<200, 350, 2> five;

}  // namespace

extern "C" void forward(int count, float (*x)[784][1], float* w, float* running, float* y) {
    images = count, weights = w, statistics = running;
    one.forward(x);
    two.forward(one.output);
    three.forward(two.output);
    four.forward(three.output);
    five.forward(four.output);
    std::copy_n(**five.output, images * 350, y);
}

// For the last call of `forward`.
extern "C" void backward(const float* dy, float* dw) {
    gradients = dw;
    std::copy_n(dy, images * 350, **five.output);
    five.backward(four.output);
    four.backward(three.output);
    three.backward(two.output);
    two.backward(one.output);
    one.backward(nullptr);
}
