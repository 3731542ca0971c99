// dxc -T lib_6_5
// A path tracer. Each launch adds one sample to each pixel, and a surface's record has its colour, glow and polish.
RaytracingAccelerationStructure scene;
StructuredBuffer<float4> normals;  // Those of an instance's triangles start at its id.
RWStructuredBuffer<float4> sums;   // The last channel counts the samples.

cbuffer Material : register(b0, space1) { float3 colour; float polish; float3 glow; };
LocalRootSignature materials = { "RootConstants(num32BitConstants=7, b0, space=1)" };

static const uint BOUNCES = 5;

struct Path { float3 light, weight, origin, direction; uint seed; bool goes_on; };
struct Ball { float3 normal; };

float random(inout uint seed) {
    seed = seed * 747796405 + 2891336453;
    uint mixed = ((seed >> ((seed >> 28) + 4)) ^ seed) * 277803737;
    return ((mixed >> 22 ^ mixed) >> 8) / 16777216.0;
}

[shader("raygeneration")]
void generate() {
    uint2 pixel = DispatchRaysIndex().xy, size = DispatchRaysDimensions().xy;
    uint id = pixel.y * size.x + pixel.x;
    Path path = {0.0.xxx, 1.0.xxx, float3(0, 0, -3.6), 0.0.xxx, id * 9781 + uint(sums[id].w) * 2654435761, true};
    float across = pixel.x + random(path.seed), down = pixel.y + random(path.seed);
    path.direction = normalize(float3(across - 0.5 * size.x, 0.5 * size.y - down, 1.35 * size.y));
    for (uint bounce = 0; bounce < BOUNCES && path.goes_on; bounce++) {
        RayDesc ray = {path.origin, 1e-3, path.direction, 100};
        TraceRay(scene, RAY_FLAG_NONE, 0xFF, 0, 0, 0, ray, path);
    }
    sums[id] += float4(path.light, 1);
}

void scatter(inout Path path, float3 object_normal) {
    float3 normal = normalize(mul(object_normal, (float3x3)WorldToObject3x4()));
    normal = faceforward(normal, path.direction, normal);
    float height = 2 * random(path.seed) - 1, angle = 6.2831853 * random(path.seed);
    float3 diffuse = normal + 0.999 * float3(sqrt(1 - height * height) * float2(cos(angle), sin(angle)), height);
    path.light += path.weight * glow;
    path.weight *= colour;
    path.origin += RayTCurrent() * path.direction;
    path.direction = normalize(lerp(normalize(diffuse), reflect(path.direction, normal), polish));
}

[shader("closesthit")]
void mesh(inout Path path, BuiltInTriangleIntersectionAttributes attributes) {
    scatter(path, normals[InstanceID() + PrimitiveIndex()].xyz);
}

[shader("intersection")]
void unit_ball() {
    float3 origin = ObjectRayOrigin(), direction = ObjectRayDirection();
    float a = dot(direction, direction), b = dot(origin, direction), square = b * b - a * (dot(origin, origin) - 1);
    if (square < 0) return;
    float t = (-b - sqrt(square)) / a;
    Ball ball = {origin + t * direction};
    ReportHit(t, 0, ball);
}

[shader("closesthit")]
void ball(inout Path path, Ball ball) {
    scatter(path, ball.normal);
}

[shader("miss")]
void sky(inout Path path) {
    path.light += path.weight * 0.1;
    path.goes_on = false;
}
