// Tables, and the moves on either side of the batched products and the FFTs.
//
// A pair's product has a line for each (image, field, part), where the parts are real and
// imaginary. `terms` holds the lines over degrees, and `sums` those over rings.

// Threads: [pair, ring].
KERNEL recur(i64 count, const double* ONLY start, const double* ONLY steps,
             const double* ONLY cosine, const double* ONLY scale, double* ONLY d,
             i64 pairs, i64 depth, i64 n_rings) {
    Thread thread;
    if (thread.rest >= count) return;
    const i64 ring = thread.take(n_rings), pair = thread.rest, size = pairs * depth;
    double previous = 0, current = start[pair * n_rings + ring];
    for (i64 row = pair * depth; row < (pair + 1) * depth; ++row) {
        d[row * n_rings + ring] = current * scale[row];
        const double a = steps[row], b = steps[size + row], c = steps[2 * size + row];
        const double next = (a * cosine[ring] - b) * current - c * previous;
        previous = current;
        current = next;
    }
}

// The place of a field's start, given the chosen channels, or null for all of them.
INLINE i64 field_start(i64 field, const i64* chosen, i64 channels, i64 sample_step,
                       i64 channel_step) {
    const i64 sample = field / channels, channel = field - sample * channels;
    return sample * sample_step + (chosen ? chosen[channel] : channel) * channel_step;
}

// Gather signed coefficients into terms, or scatter them back. Threads: [field, row of the table].
// Packed coefficients come with `offsets[m, column]`, and others with steps.
KERNEL move_degrees(i64 count, i64 adjoint, cplx* ONLY strided, const i64* ONLY offsets,
                    i64 sample_step, i64 channel_step, i64 l_step, i64 m_step, i64 column_step,
                    real* ONLY terms, const i64* ONLY chosen, i64 channels, i64 fields,
                    const i64* ONLY owners, const i64* ONLY starts, const i64* ONLY lowest,
                    const i64* ONLY images, i64 rows, i64 n_images, i64 lmax) {
    Thread thread;
    if (thread.rest >= count) return;
    const i64 row = thread.take(rows), field = thread.rest, pair = owners[row];
    const i64 start = starts[pair], depth = starts[pair + 1] - start;
    const i64 l = lowest[pair] + row - start;
    cplx* c = strided + field_start(field, chosen, channels, sample_step, channel_step);
    real* term = terms + start * n_images * fields * 2 + field * 2 * depth + row - start;
    const i64* image = images + pair * n_images * 4;
    for (i64 k = 0; k < n_images; ++k, image += 4, term += fields * 2 * depth) {
        const real sign = l <= lmax ? real(image[2 + (l & 1)]) : real(0);
        cplx value = {0, 0};
        if (sign != 0) {
            const i64 wave = image[0] * m_step + image[1] * column_step;
            cplx& coefficient = c[(offsets ? offsets[wave] : wave) + l * l_step];
            if (adjoint) coefficient = cplx{term[0], term[depth]} * sign;
            else value = coefficient * sign;
        }
        if (!adjoint) term[0] = value.re, term[depth] = value.im;
    }
}

// Spread sums into rings, or collect them back. Threads: [fields / FIELDS, n, m / 4, ring, m % 4].
// A warp thus covers 8 rings and 4 waves, which are whole 32-byte sectors on both sides.
KERNEL move_rings(i64 count, i64 adjoint, cplx* ONLY strided, i64 sample_step, i64 channel_step,
                  real* ONLY sums, const i64* ONLY chosen, i64 channels, i64 fields,
                  const i64* ONLY sources, i64 n_rings, i64 width, i64 n_slots, i64 n_alpha) {
    Thread thread;
    if (thread.rest >= count) return;
    const i64 low = thread.take(4), lane = thread.take(width);
    const i64 m = 4 * thread.take((n_alpha + 3) / 4) + low, n = thread.take(n_slots);
    if (m >= n_alpha) return;
    const i64 source = sources[n * n_alpha + m], first = thread.rest * FIELDS;
    const bool stored = source >= 0, inside = lane < n_rings;
    if (adjoint ? !stored : !inside) return;
    const i64 ring = source & 1 ? n_rings - 1 - lane : lane;
    const i64 place = (ring * n_slots + n) * n_alpha + m, line = (source >> 1) * fields;
    // All loads come before the stores, so that they are in flight together.
    cplx values[FIELDS];
    i64 places[FIELDS];
#pragma unroll
    for (int k = 0; k < FIELDS; ++k) {
        if (first + k >= fields) break;
        const i64 sum = (line + first + k) * 2 * width + lane;
        places[k] = field_start(first + k, chosen, channels, sample_step, channel_step) + place;
        if (!stored || !inside) values[k] = cplx{0, 0};
        else values[k] = adjoint ? strided[places[k]] : cplx{sums[sum], sums[sum + width]};
    }
#pragma unroll
    for (int k = 0; k < FIELDS; ++k) {
        if (first + k >= fields) break;
        const i64 sum = (line + first + k) * 2 * width + lane;
        if (adjoint) sums[sum] = values[k].re, sums[sum + width] = values[k].im;
        else strided[places[k]] = values[k];
    }
}

// Copy planes[field, ring, gamma, alpha] to values[field, row, column, gamma, part], or back.
// Threads: [field, ring, gamma / 4, column]. A ring that the data lacks has the row -1.
KERNEL move_values(i64 count, i64 adjoint, cplx* ONLY planes, real* ONLY values, i64 parts,
                   const i64* ONLY rows, const i64* ONLY columns, i64 n_rings, i64 n_rows,
                   i64 n_alpha, i64 n_gamma) {
    Thread thread;
    if (thread.rest >= count) return;
    const i64 column = thread.take(n_alpha), first = 4 * thread.take((n_gamma + 3) / 4);
    const i64 ring = thread.take(n_rings), field = thread.rest, row = rows[ring];
    for (i64 gamma = first; gamma < lesser(first + 4, n_gamma); ++gamma) {
        const i64 circle = (field * n_rings + ring) * n_gamma + gamma;
        cplx& point = planes[circle * n_alpha + columns[column]];
        const i64 at = (((field * n_rows + row) * n_alpha + column) * n_gamma + gamma) * parts;
        if (adjoint && row < 0) point = cplx{0, 0};
        else if (adjoint) point = cplx{values[at], parts == 2 ? values[at + 1] : 0};
        else if (row >= 0 && parts == 2) values[at] = point.re, values[at + 1] = point.im;
        else if (row >= 0) values[at] = point.re;
    }
}
