// Mixing channels. The degree is the last axis of every operand and the fastest index of the
// threads, so that all loads are contiguous: x[b, i, m, l], w[o, i, n, l] and
// z[b, o, offsets[m, n] + l].

// Waves in the order 0, -1, 1, -2, ...: threads of different degrees stay in step until they stop.
INLINE i64 wave(i64 k) { return k & 1 ? -(k + 1) / 2 : k / 2; }

// source[b, i, l, m] to target[b, i, m, l], followed by the conjugate channels if there are signs.
KERNEL by_degree(i64 count, const cplx* ONLY source, const real* ONLY signs, cplx* ONLY target,
                 i64 channels, i64 degrees, i64 waves) {
    Thread thread;
    if (thread.rest >= count) return;
    const i64 place = thread.rest, l = thread.take(degrees), m = thread.take(waves);
    const i64 i = thread.take(channels), conjugated = thread.take(signs ? 2 : 1);
    const cplx* row = source + ((thread.rest * channels + i) * degrees + l) * waves;
    target[place] = conjugated ? conj(row[waves - 1 - m]) * signs[i * waves + m] : row[m];
}

// Threads: [b, o, m, l]. Each also leaves its share of energy[b, l, o, m], unless that is null.
KERNEL mix(i64 count, const cplx* ONLY x, const cplx* ONLY w, cplx* ONLY z, real* ONLY energy,
           const i64* ONLY offsets, i64 size, i64 inputs, i64 outputs, i64 lmax, i64 order) {
    Thread thread;
    if (thread.rest >= count) return;
    const i64 degrees = lmax + 1, waves = 2 * lmax + 1, columns = 2 * order + 1;
    const i64 l = thread.take(degrees), m = thread.take(waves);
    const i64 o = thread.take(outputs), b = thread.rest;
    const i64 used = magnitude(m - lmax) <= l ? 2 * lesser(l, order) + 1 : 0;
    x += (b * inputs * waves + m) * degrees + l;
    w += (o * inputs * columns + order) * degrees + l;
    z += (b * outputs + o) * size + l;
    real total = 0;
    for (i64 first = 0; first < used; first += TILE) {
        cplx sums[TILE] = {};
#pragma unroll 2
        for (i64 i = 0; i < inputs; ++i) {
            const cplx value = x[i * waves * degrees];
#pragma unroll
            for (int k = 0; k < TILE; ++k)
                if (first + k < used)
                    sums[k] += value * w[(i * columns + wave(first + k)) * degrees];
        }
#pragma unroll
        for (int k = 0; k < TILE; ++k) {
            if (first + k >= used) break;
            z[offsets[m * columns + order + wave(first + k)]] = sums[k];
            total += sums[k].re * sums[k].re + sums[k].im * sums[k].im;
        }
    }
    if (energy) energy[((b * degrees + l) * outputs + o) * waves + m] = total;
}

// The gradient of z at one place, with that which comes through the energy.
INLINE cplx gradient(const cplx* ONLY z, const cplx* ONLY dz, i64 place, const real* ONLY d_energy,
                     i64 degree) {
    return d_energy ? dz[place] + z[place] * (2 * d_energy[degree]) : dz[place];
}

// Adds into dw[o, i, l, n]. Threads: [o, i / TILE, n, l].
KERNEL mix_weights(i64 count, const cplx* ONLY x, const cplx* ONLY z, const cplx* ONLY dz,
                   const real* ONLY d_energy, cplx* ONLY dw, const i64* ONLY offsets, i64 size,
                   i64 inputs, i64 outputs, i64 lmax, i64 order, i64 batch) {
    Thread thread;
    if (thread.rest >= count) return;
    const i64 degrees = lmax + 1, waves = 2 * lmax + 1, columns = 2 * order + 1;
    const i64 l = thread.take(degrees), n = thread.take(columns);
    const i64 first = TILE * thread.take((inputs + TILE - 1) / TILE), o = thread.rest;
    if (magnitude(n - order) > l) return;
    cplx sums[TILE] = {};
    for (i64 b = 0; b < batch; ++b) {
#pragma unroll 4
        for (i64 j = 0; j <= 2 * l; ++j) {
            const i64 m = lmax + wave(j);
            const i64 place = (b * outputs + o) * size + offsets[m * columns + n];
            const cplx d = gradient(z, dz, place + l, d_energy, b * degrees + l);
#pragma unroll
            for (int k = 0; k < TILE; ++k)
                if (first + k < inputs)
                    sums[k] += conj(x[((b * inputs + first + k) * waves + m) * degrees + l]) * d;
        }
    }
#pragma unroll
    for (int k = 0; k < TILE; ++k)
        if (first + k < inputs)
            dw[((o * inputs + first + k) * degrees + l) * columns + n] += sums[k];
}

// Sets dx[b, i, l, m], to which the conjugate channels add from -m. Threads: [b, i / TILE, m, l].
KERNEL mix_inputs(i64 count, const cplx* ONLY w, const cplx* ONLY z, const cplx* ONLY dz,
                  const real* ONLY d_energy, cplx* ONLY dx, const i64* ONLY offsets, i64 size,
                  i64 inputs, i64 outputs, i64 lmax, i64 order, const real* ONLY signs) {
    Thread thread;
    if (thread.rest >= count) return;
    const i64 degrees = lmax + 1, waves = 2 * lmax + 1, columns = 2 * order + 1;
    const i64 channels = signs ? inputs / 2 : inputs;
    const i64 l = thread.take(degrees), m = thread.take(waves);
    const i64 first = TILE * thread.take((channels + TILE - 1) / TILE), b = thread.rest;
    const i64 used = magnitude(m - lmax) <= l ? 2 * lesser(l, order) + 1 : 0;
    const i64 left = channels - first, step = columns * degrees;
    dx += ((b * channels + first) * degrees + l) * waves + m;
#pragma unroll 1
    for (i64 begin = 0; begin < inputs; begin += channels) {
        const i64 source = begin ? waves - 1 - m : m;
        cplx sums[TILE] = {};
        // One flat loop over n and o, so that it unrolls however few the outputs are.
        i64 j = 0, o = 0;
#pragma unroll 2
        for (i64 term = 0; term < used * outputs; ++term) {
            const i64 n = order + wave(j), place = (b * outputs + o) * size + l;
            const cplx d = gradient(z, dz, place + offsets[source * columns + n], d_energy,
                                    b * degrees + l);
            const cplx* weights = w + (o * inputs + begin + first) * step + n * degrees + l;
#pragma unroll
            for (int k = 0; k < TILE; ++k, weights += step)
                if (k < left) sums[k] += conj(*weights) * d;
            if (++o == outputs) o = 0, ++j;
        }
#pragma unroll
        for (int k = 0; k < TILE; ++k) {
            if (k >= left) break;
            cplx& total = dx[k * degrees * waves];
            total = begin ? total + conj(sums[k]) * signs[(first + k) * waves + source] : sums[k];
        }
    }
}
