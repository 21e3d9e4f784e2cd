// Sums over degrees and over rings with no library call, for jobs so small that launches cost more
// than arithmetic. Each channel may have its own table, so that all spins take one launch.

// What one [n, m] of rings is summed with: `layouts.routes`. With no table, the address is 0.
struct Route {
    i64 address, lowest, wave, column, even_sign, odd_sign, mirrored;

    INLINE real sign(i64 l) const { return real(l & 1 ? odd_sign : even_sign); }
    INLINE i64 ring(i64 lane, i64 n_rings) const { return mirrored ? n_rings - 1 - lane : lane; }
    // The place of degree 0. Packed coefficients come with `offsets[m, column]`, others with steps.
    INLINE i64 start(const i64* offsets, i64 m_step, i64 column_step) const {
        const i64 place = wave * m_step + column * column_step;
        return offsets ? offsets[place] : place;
    }
};

// Four rings of a table, in one load. Its rows are padded with zeros to a multiple of this.
struct alignas(16) Quad {
    real lanes[4];
};

// Sets every place of rings[sample, channel, ring, slot]. Threads: [sample, channel, slot, quad].
KERNEL sum_degrees(i64 count, const cplx* ONLY strided, const i64* ONLY offsets, i64 sample_step,
                   i64 channel_step, i64 l_step, i64 m_step, i64 column_step, cplx* ONLY rings,
                   const i64* ONLY routes, i64 route_step, i64 channels, i64 n_rings, i64 slots,
                   i64 quads, i64 lmax) {
    Thread thread;
    if (thread.rest >= count) return;
    const i64 quad = thread.take(quads), slot = thread.take(slots), field = thread.rest;
    const i64 channel = thread.take(channels), sample = thread.rest;
    const Route route = ((const Route*)routes)[channel * route_step + slot];
    cplx sums[4] = {};
    if (route.address) {
        const Quad* table = (const Quad*)route.address + quad;
        const cplx* c = strided + sample * sample_step + channel * channel_step +
                        route.start(offsets, m_step, column_step);
#pragma unroll 4
        for (i64 l = route.lowest; l <= lmax; ++l, table += quads) {
            const cplx term = c[l * l_step] * route.sign(l);
            const Quad d = *table;
#pragma unroll
            for (int k = 0; k < 4; ++k) sums[k] += term * d.lanes[k];
        }
    }
    rings += field * n_rings * slots + slot;
#pragma unroll
    for (int k = 0; k < 4; ++k)
        if (4 * quad + k < n_rings) rings[route.ring(4 * quad + k, n_rings) * slots] = sums[k];
}

// The adjoint. Coefficients that are not packed get zeros below their lowest degree.
// Threads: [sample, channel, slot, l].
KERNEL sum_rings(i64 count, cplx* ONLY strided, const i64* ONLY offsets, i64 sample_step,
                 i64 channel_step, i64 l_step, i64 m_step, i64 column_step, const cplx* ONLY rings,
                 const i64* ONLY routes, i64 route_step, i64 channels, i64 n_rings, i64 slots,
                 i64 quads, i64 lmax) {
    Thread thread;
    if (thread.rest >= count) return;
    const i64 l = thread.take(lmax + 1), slot = thread.take(slots), field = thread.rest;
    const i64 channel = thread.take(channels), sample = thread.rest;
    const Route route = ((const Route*)routes)[channel * route_step + slot];
    if (!route.address || (offsets && l < route.lowest)) return;
    cplx sums[4] = {};
    if (l >= route.lowest) {
        const Quad* table = (const Quad*)route.address + (l - route.lowest) * quads;
        rings += field * n_rings * slots + slot;
#pragma unroll 2
        for (i64 quad = 0; quad < quads; ++quad) {
            const Quad d = table[quad];
#pragma unroll
            for (int k = 0; k < 4; ++k)
                if (4 * quad + k < n_rings)
                    sums[k] += rings[route.ring(4 * quad + k, n_rings) * slots] * d.lanes[k];
        }
    }
    strided += sample * sample_step + channel * channel_step + l * l_step;
    strided[route.start(offsets, m_step, column_step)] =
        ((sums[0] + sums[1]) + (sums[2] + sums[3])) * route.sign(l);
}
