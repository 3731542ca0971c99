// dxc -T lib_6_3
#define TILE 8

cbuffer Settings : register(b0) {
    float threshold;
    float strength;
};
Texture2D<float4> scene : register(t0);
Texture2D<float4> source : register(t1);
SamplerState smooth : register(s0);
RWTexture2D<float4> target : register(u0);
RWStructuredBuffer<uint2> tiles : register(u1);
RWStructuredBuffer<uint> groups : register(u2);

float2 centre(uint2 pixel) {
    float2 size;
    target.GetDimensions(size.x, size.y);
    return (pixel + 0.5) / size;
}

// Lists the tiles that have a bright pixel, and counts them.
[shader("compute")] [numthreads(8, 8, 1)]
void find(uint2 tile : SV_DispatchThreadID) {
    bool is_bright = false;
    for (uint i = 0; i < TILE * TILE && !is_bright; i++)
        is_bright = any(scene[tile * TILE + uint2(i % TILE, i / TILE)].rgb > threshold);
    if (is_bright) {
        uint place;
        InterlockedAdd(groups[0], 1, place);
        tiles[place] = tile;
    }
}

// One group for each tile in the list.
[shader("compute")] [numthreads(TILE, TILE, 1)]
void extract(uint group : SV_GroupID, uint2 own : SV_GroupThreadID) {
    uint2 pixel = tiles[group] * TILE + own;
    target[pixel] = float4(max(scene[pixel].rgb - threshold, 0), 0);
}

[shader("compute")] [numthreads(8, 8, 1)]
void shrink(uint2 pixel : SV_DispatchThreadID) {
    target[pixel] = source.SampleLevel(smooth, centre(pixel), 0);
}

[shader("compute")] [numthreads(8, 8, 1)]
void spread(uint2 pixel : SV_DispatchThreadID) {
    target[pixel] += source.SampleLevel(smooth, centre(pixel), 0);
}

[shader("compute")] [numthreads(8, 8, 1)]
void compose(uint2 pixel : SV_DispatchThreadID) {
    float3 light = scene[pixel].rgb + strength * source[pixel].rgb;
    target[pixel] = float4(light / (1 + light), 1);
}
