// The ECP5's multiplier and block RAM, as far as Tidegate uses them. Yosys has no model of either.
// Numbered pins are gathered into buses, and INITVAL_00 to INITVAL_3F into one parameter.
// A pin, parameter or setting that is not modelled here stops the build.

// A register that a REG_*_CLK parameter either bypasses or puts on CLK0, CE0 and RST0.
module dsp_register #(parameter WIDTH = 1, parameter CLOCK = "NONE") (
    input clock, enable, reset, input [WIDTH-1:0] d, output [WIDTH-1:0] q
);
    if (CLOCK != "NONE" && CLOCK != "CLK0") setting_is_not_modelled stop ();
    reg [WIDTH-1:0] held = 0;
    always @(posedge clock)
        if (reset) held <= 0;
        else if (enable) held <= d;
    assign q = CLOCK == "NONE" ? d : held;
endmodule

module MULT18X18D #(
    parameter REG_INPUTA_CLK = "NONE", REG_INPUTB_CLK = "NONE",
    parameter REG_PIPELINE_CLK = "NONE", REG_OUTPUT_CLK = "NONE"
) (
    input CLK, CE, RST, SIGNEDA, SIGNEDB, SOURCEA, SOURCEB, input [17:0] A, B, C, output [35:0] P
);
    // SOURCE selects the neighbour's shift chain, which nothing drives.
    wire signed [18:0] a_in = SOURCEA ? 0 : {SIGNEDA & A[17], A};
    wire signed [18:0] b_in = SOURCEB ? 0 : {SIGNEDB & B[17], B};
    wire signed [18:0] a, b;
    wire signed [35:0] product = a * b;
    wire [35:0] piped;
    dsp_register #(19, REG_INPUTA_CLK) input_a (CLK, CE, RST, a_in, a);
    dsp_register #(19, REG_INPUTB_CLK) input_b (CLK, CE, RST, b_in, b);
    dsp_register #(36, REG_PIPELINE_CLK) pipeline (CLK, CE, RST, product, piped);
    dsp_register #(36, REG_OUTPUT_CLK) result (CLK, CE, RST, piped, P);
endmodule

// Both ports have one width and one clock. At 36 bits, A writes and B reads, through both ports' pins.
module DP16KD #(
    parameter DATA_WIDTH_A = 18, DATA_WIDTH_B = 18,
    parameter REGMODE_A = "NOREG", REGMODE_B = "NOREG",
    parameter WRITEMODE_A = "NORMAL", WRITEMODE_B = "NORMAL",
    parameter CSDECODE_A = "0b000", CSDECODE_B = "0b000",
    parameter [1024*20-1:0] INITVAL = 0  // 18-bit words, 20 bits apart
) (
    input CLKA, CEA, OCEA, WEA, RSTA, input [2:0] CSA, input [13:0] ADA, input [17:0] DIA,
    input CLKB, CEB, OCEB, WEB, RSTB, input [2:0] CSB, input [13:0] ADB, input [17:0] DIB,
    output [17:0] DOA, DOB
);
    localparam PAIRED = DATA_WIDTH_A == 36;
    localparam WIDTH = PAIRED ? 18 : DATA_WIDTH_A;
    // A word's address is in the highest pins. From 18 bits, the lowest enable each 9-bit byte.
    localparam UNUSED_PINS = WIDTH == 18 ? 4 : WIDTH == 9 ? 3 : WIDTH / 2;
    if ((WIDTH != 18 && WIDTH != 9 && WIDTH != 4 && WIDTH != 2 && WIDTH != 1)
        || DATA_WIDTH_B != DATA_WIDTH_A || (WIDTH != 18 && INITVAL != 0)
        || REGMODE_A != "OUTREG" || REGMODE_B != "OUTREG"
        || WRITEMODE_A != "NORMAL" || WRITEMODE_B != "NORMAL"
        || CSDECODE_A != "0b000" || CSDECODE_B != "0b000") setting_is_not_modelled stop ();

    reg [WIDTH-1:0] words [0:(16384 >> UNUSED_PINS) - 1];
    if (INITVAL != 0) initial for (int n = 0; n < 1024; n++) words[n] = INITVAL[20*n +: 18];

    function [WIDTH-1:0] written(input [WIDTH-1:0] old, input [17:0] data, input [1:0] bytes);
        reg [17:0] mask;
        mask = WIDTH == 18 ? {{9{bytes[1]}}, {9{bytes[0]}}} : ~18'b0;
        written = data & mask | old & ~mask;
    endfunction

    wire on_a = CEA && CSA == 0, on_b = CEB && CSB == 0;
    wire [13:0] a = ADA >> UNUSED_PINS, b = ADB >> UNUSED_PINS;
    // For each port's data pins: the word that they write and read, and when.
    wire [13:0] to_a = PAIRED ? a & ~14'd1 : a, to_b = PAIRED ? a | 14'd1 : b;
    wire [13:0] from_a = PAIRED ? b & ~14'd1 : a, from_b = PAIRED ? b | 14'd1 : b;
    wire [1:0] bytes_a = ADA[1:0], bytes_b = PAIRED ? ADA[3:2] : ADB[1:0];
    wire write_a = on_a && WEA, write_b = PAIRED ? write_a : on_b && WEB;
    wire read_b = on_b && !WEB, read_a = PAIRED ? read_b : on_a && !WEA;

    // In NORMAL mode a write leaves its port's output alone. A word being written reads as unknown.
    reg [17:0] noise = 1;
    function [WIDTH-1:0] found(input [13:0] at);
        found = write_a && to_a == at && (WIDTH != 18 || bytes_a != 0)
             || write_b && to_b == at && (WIDTH != 18 || bytes_b != 0) ? noise : words[at];
    endfunction

    reg [WIDTH-1:0] latched_a = 0, latched_b = 0, registered_a = 0, registered_b = 0;
    always @(posedge CLKA) begin
        noise <= {noise[16:0], noise[17] ^ noise[10]};
        if (write_a) words[to_a] <= written(words[to_a], DIA, bytes_a);
        if (RSTA) latched_a <= 0; else if (read_a) latched_a <= found(from_a);
        if (RSTA) registered_a <= 0; else if (OCEA) registered_a <= latched_a;
    end
    always @(posedge CLKB) begin
        if (write_b) words[to_b] <= written(words[to_b], DIB, bytes_b);
        if (RSTB) latched_b <= 0; else if (read_b) latched_b <= found(from_b);
        if (RSTB) registered_b <= 0; else if (OCEB) registered_b <= latched_b;
    end
    assign DOA = registered_a, DOB = registered_b;
endmodule
