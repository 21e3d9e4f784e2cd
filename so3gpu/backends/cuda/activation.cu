// The activation with its average over gamma. A thread owns the line over gamma of one
// [field, ring, alpha]. Defined before this text: ORDER, and the traced functions `activation`,
// `field_key` and `survivors`.

#if ORDER < 0

// The values along gamma are in memory, where their gradients replace them.
struct Line {
    cplx* points;
    i64 step;
    INLINE Line(cplx* planes, i64 plane, i64 alpha, i64 n_alpha, i64 n_gamma, const cplx*)
        : points(planes + plane * n_gamma * n_alpha + alpha), step(n_alpha) {}
    INLINE cplx value(i64 gamma) const { return points[gamma * step]; }
    INLINE void take_back(i64 gamma, cplx d) { points[gamma * step] = d; }
    INLINE void finish() {}
};

#else

// Only the columns n are in memory. They become a series of cosines and sines, in registers.
struct Line {
    cplx* columns;
    const cplx* roots;
    i64 step;
    cplx even[ORDER + 1], odd[ORDER + 1], d_even[ORDER + 1], d_odd[ORDER + 1];

    INLINE cplx& column(int n) const { return columns[(n < 0 ? n + 2 * ORDER + 1 : n) * step]; }

    INLINE Line(cplx* planes, i64 plane, i64 alpha, i64 n_alpha, i64, const cplx* roots)
        : columns(planes + plane * (2 * ORDER + 1) * n_alpha + alpha), roots(roots), step(n_alpha) {
#pragma unroll
        for (int n = 0; n <= ORDER; ++n) {
            even[n] = n ? column(n) + column(-n) : column(0);
            odd[n] = times_i(column(-n) - column(n));
            d_even[n] = d_odd[n] = cplx{0, 0};
        }
    }
    INLINE cplx value(i64 gamma) const {
        cplx sum = even[0];
#pragma unroll
        for (int n = 1; n <= ORDER; ++n) {
            const cplx root = roots[gamma * (ORDER + 1) + n];
            sum = sum + even[n] * root.re + odd[n] * root.im;
        }
        return sum;
    }
    INLINE void take_back(i64 gamma, cplx d) {
        d_even[0] += d;
#pragma unroll
        for (int n = 1; n <= ORDER; ++n) {
            const cplx root = roots[gamma * (ORDER + 1) + n];
            d_even[n] += d * root.re;
            d_odd[n] += d * root.im;
        }
    }
    INLINE void finish() {
        column(0) = d_even[0];
#pragma unroll
        for (int n = 1; n <= ORDER; ++n) {
            column(n) = d_even[n] + times_i(d_odd[n]);
            column(-n) = d_even[n] - times_i(d_odd[n]);
        }
    }
};

#endif

// Forward, it sets circle[field, ring, alpha]. Backward, that holds a gradient: the planes become
// theirs, and shares[2, field, ring, alpha] are what the gradients of gain and offset sum over.
// Threads: [field, ring, alpha].
KERNEL activate(i64 count, cplx* ONLY planes, cplx* ONLY circle, cplx* ONLY shares,
                const cplx* ONLY gains, const cplx* ONLY offsets, const cplx* ONLY phases,
                const cplx* ONLY roots, i64 n_gains, i64 channels, i64 n_rings, i64 n_alpha,
                i64 n_gamma, i64 threshold, i64 key, i64 first_field) {
    Thread thread;
    if (thread.rest >= count) return;
    const i64 place = thread.rest, alpha = thread.take(n_alpha), plane = thread.rest;
    const i64 ring = thread.take(n_rings), field = thread.rest, channel = field % channels;
    const cplx gain = gains[n_gains == channels ? channel : field];  // Samples may share theirs.
    const cplx offset = offsets[channel], zero = {0, 0};
    const cplx d_mean = BACKWARD ? circle[place] : zero;
    const u32 first_point = u32((ring * n_alpha + alpha) * n_gamma);
    u32 own_key;
    field_key(u32(key), u32(first_field + field), own_key);
    Line line(planes, plane, alpha, n_alpha, n_gamma, roots);
    cplx mean = zero, d_gain = zero, d_offset = zero;
    for (i64 first = 0; first < n_gamma; first += 4) {
        // Four loads are in flight before the first store, which could otherwise hold them up.
        cplx z[4];
#pragma unroll
        for (int k = 0; k < 4; ++k) z[k] = first + k < n_gamma ? line.value(first + k) : zero;
#pragma unroll
        for (int k = 0; k < 4; ++k) {
            const i64 gamma = first + k;
            if (gamma >= n_gamma) break;
            const cplx affine = gain * z[k] + offset, phase = phases[channel * n_gamma + gamma];
            cplx value, slope;
            activation(affine.re, value.re, slope.re);
            activation(affine.im, value.im, slope.im);
            if (threshold) {
                bool keep_re, keep_im;
                survivors(own_key, first_point + u32(gamma), u32(threshold), keep_re, keep_im);
                if (!keep_re) value.re = slope.re = 0;
                if (!keep_im) value.im = slope.im = 0;
            }
            if (BACKWARD) {
                const cplx d_value = d_mean * conj(phase);
                const cplx d_affine = {slope.re * d_value.re, slope.im * d_value.im};
                d_gain += conj(z[k]) * d_affine;
                d_offset += d_affine;
                line.take_back(gamma, conj(gain) * d_affine);
            } else {
                mean += value * phase;
            }
        }
    }
    if (BACKWARD) {
        line.finish();
        shares[place] = d_gain;
        shares[count + place] = d_offset;
    } else {
        circle[place] = mean;
    }
}
