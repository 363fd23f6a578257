#include "cli/io/screen.h"

#include "base/text.h"

#define ESCAPE '\033'
#define CANCEL '\030'
#define CSI "\033["
#define LINES_FOR_QUESTION 4

/* The private modes of xterm that would hide a question, or put reports into its answer. */
static const struct mode {
	uint64_t number;
	bool is_on_by_default;
} modes[] = {
	{ 6 },                            /* positions count from the margins */
	{ 7, true },                      /* lines wrap */
	{ 25, true },                     /* the cursor shows */
	{ 1000 },     { 1002 }, { 1003 }, /* the mouse is reported */
	{ 1004 },                         /* so is the focus */
	{ 2004 },                         /* a paste comes in brackets */
	{ 2026 },                         /* output is held back */
};

static uint32_t bit_of(const struct mode *mode)
{
	return 1U << (mode - modes);
}

static void note_mode(struct screen *screen, uint64_t number, bool is_on)
{
	if (number == 47 || number == 1047 || number == 1049)
		screen->is_alternate = is_on;
	FOREACH(mode, modes) {
		if (mode->number != number)
			continue;
		screen->changed_modes &= ~bit_of(mode);
		if (is_on != mode->is_on_by_default)
			screen->changed_modes |= bit_of(mode);
	}
}

static void note_sequence(struct screen *screen, uint8_t final)
{
	screen->parameters[screen->length] = 0;
	char kind = screen->parameters[0];
	/* Under kitty's keyboard protocol, a key can arrive as a sequence. */
	if (final == 'u' && (kind == '>' || kind == '='))
		screen->reports_keys = true;
	if (kind != '?' || (final != 'h' && final != 'l'))
		return;
	for (char *rest = screen->parameters + 1; rest;) {
		uint64_t number;
		if (text_to_u64(strsep(&rest, ";"), &number))
			note_mode(screen, number, final == 'h');
	}
}

static void note_byte(struct screen *screen, uint8_t byte)
{
	if (byte == ESCAPE) {
		screen->state = AFTER_ESCAPE;
	} else if (screen->state == AFTER_ESCAPE) {
		screen->state = byte == '[' ? IN_SEQUENCE : IN_TEXT;
		screen->length = 0;
	} else if (screen->state != IN_SEQUENCE) {
		return;
	} else if (byte >= '@' || byte == CANCEL) {
		note_sequence(screen, byte);
		screen->state = IN_TEXT;
	} else if (screen->length + 1 < sizeof(screen->parameters)) {
		screen->parameters[screen->length++] = (char)byte;
	}
}

void screen_note_output(struct screen *screen, struct bytes output)
{
	for (size_t i = 0; i < output.len; i++)
		note_byte(screen, output.at[i]);
}

static void set_changed_modes(const struct screen *screen, bool to_default, struct buffer *out)
{
	FOREACH(mode, modes) {
		bool turns_on = mode->is_on_by_default == to_default;
		if (screen->changed_modes & bit_of(mode))
			buffer_printf(out, CSI "?%u%c", (unsigned)mode->number,
				      turns_on ? 'h' : 'l');
	}
}

/* Both ways of entering save the cursor, the colours and the character set. */
void screen_borrow(const struct screen *screen, struct buffer *out)
{
	buffer_add_text(out, screen->is_alternate ? "\0337" : CSI "?1049h");
	set_changed_modes(screen, true, out);
	if (screen->reports_keys)
		buffer_add_text(out, CSI ">0u");
	buffer_add_text(out, CSI "m");
	for (int line = LINES_FOR_QUESTION; line > 0; line--)
		buffer_printf(out, CSI "%dH" CSI "2K", line);
}

void screen_give_back(const struct screen *screen, struct buffer *out)
{
	if (screen->reports_keys)
		buffer_add_text(out, CSI "<u");
	set_changed_modes(screen, false, out);
	buffer_add_text(out, screen->is_alternate ? "\0338" : CSI "?1049l");

	/* The question has cancelled a sequence that was half written, and its rest is to come. */
	if (screen->state == AFTER_ESCAPE)
		buffer_add_text(out, "\033");
	if (screen->state == IN_SEQUENCE)
		buffer_printf(out, CSI "%.*s", (int)screen->length, screen->parameters);
}
