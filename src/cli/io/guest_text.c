#include "cli/io/guest_text.h"

/* In UTF-8, the C1 controls are this byte and one from 0x80 to 0x9f. */
#define C1_LEAD 0xc2

static void replace(struct guest_text *text)
{
	putc('?', text->stream);
	text->has_replaced = true;
}

static void begin_line(struct guest_text *text, uint8_t first)
{
	text->is_mid_line = true;
	text->has_printed = true;
	const char *colour = NULL;
	if (first == '+')
		colour = "\033[32m";
	else if (first == '-')
		colour = "\033[31m";
	else if (first == '@')
		colour = "\033[36m";
	text->is_coloured = text->colours_patch && colour;
	if (text->is_coloured)
		fputs(colour, text->stream);
}

static void end_line(struct guest_text *text)
{
	if (text->is_coloured)
		fputs("\033[m", text->stream);
	text->is_mid_line = false;
	text->is_coloured = false;
}

/* Returns true if `next` has been used up too. */
static bool release_held(struct guest_text *text, int next)
{
	uint8_t held = text->held;
	text->held = 0;
	bool is_c1 = held == C1_LEAD && next >= 0x80 && next <= 0x9f;
	bool would_overwrite_line = held == '\r' && next != '\n';
	if (is_c1 || would_overwrite_line)
		replace(text);
	else if (held)
		putc(held, text->stream);
	return is_c1;
}

static void put_byte(struct guest_text *text, uint8_t byte)
{
	if (release_held(text, byte))
		return;
	if (byte == '\n')
		end_line(text);
	else if (!text->is_mid_line)
		begin_line(text, byte);

	bool is_control = byte < ' ' || byte == 0x7f;
	if (byte == '\r' || byte == C1_LEAD)
		text->held = byte;
	else if (is_control && byte != '\n' && byte != '\t')
		replace(text);
	else
		putc(byte, text->stream);
}

static int put(void *context, struct bytes piece, struct error *err)
{
	struct guest_text *text = context;
	for (size_t i = 0; i < piece.len; i++)
		put_byte(text, piece.at[i]);
	if (fflush(text->stream) != 0)
		return error_sys(err, "write the output");
	return 0;
}

struct byte_sink guest_text_sink(struct guest_text *text)
{
	return (struct byte_sink){ put, text };
}

void guest_text_end(struct guest_text *text)
{
	release_held(text, EOF);
	end_line(text);
}
